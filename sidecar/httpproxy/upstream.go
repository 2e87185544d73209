package httpproxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringward/ringward/internal/netconn"
	"github.com/ringward/ringward/sidecar/internal/backend"
)

const (
	connectTimeout = 2 * time.Second
	// avoidFor is how long requests pass over a backend that took no connection.
	avoidFor = time.Second
	// backendIdleTimeout is below the few seconds for which many servers keep an idle
	// connection. If one closed it just as a request went out, that request would fail.
	backendIdleTimeout = time.Second
	maxIdlePerBackend  = 1024
	maxReplyHeaders    = 1 << 20
)

var (
	errClosedWithoutReply = errors.New("it closed the connection without a reply")

	errBackendFailed = &refusal{http.StatusBadGateway, "the backend gave no valid reply; it may have carried out the request"}
	errBackendSlow   = &refusal{http.StatusGatewayTimeout, "the backend did not reply in time; it may have carried out the request"}
)

// upstream is the proxy's connections to one address.
type upstream struct {
	address backend.Address
	// badAddress is why the address cannot be dialled at all.
	badAddress   error
	writeTimeout time.Duration
	transport    *http.Transport
	// avoidedUntil is nil unless the last attempt to connect failed.
	avoidedUntil atomic.Pointer[time.Time]
	log          *slog.Logger
	logFailure   rate.Sometimes
}

func newUpstream(addr string, config Config) *upstream {
	u := &upstream{
		writeTimeout: config.BackendTimeout,
		log:          config.Logger.With("backend", addr),
		logFailure:   rate.Sometimes{Interval: time.Second},
	}
	u.address, u.badAddress = backend.Parse(addr)
	u.transport = &http.Transport{
		Proxy:                  refuseSecondAttempt,
		DialContext:            u.dial,
		DisableCompression:     true,
		ResponseHeaderTimeout:  config.BackendTimeout,
		IdleConnTimeout:        backendIdleTimeout,
		MaxIdleConnsPerHost:    maxIdlePerBackend,
		MaxResponseHeaderBytes: maxReplyHeaders,
		ExpectContinueTimeout:  time.Second,
	}
	return u
}

// refuseSecondAttempt keeps http.Transport from sending a GET again when a connection
// that it had used before closes without a reply. The backend may have acted on it.
// Transport has no setting for that, but it asks its Proxy function before each attempt.
func refuseSecondAttempt(r *http.Request) (*url.URL, error) {
	e := exchangeOf(r)
	if e.offered {
		return nil, errClosedWithoutReply
	}
	e.offered = true
	return nil, nil
}

// send returns errUnreachable only if none of the request has been sent.
func (u *upstream) send(r *http.Request, e *exchange) (*http.Response, error) {
	// The request is the reverse proxy's own copy. TLS, if any, is added by dial.
	r.URL.Scheme = "http"
	r.URL.Host = u.address.Host()
	e.offered = false
	if u.badAddress != nil {
		return nil, u.avoid(u.badAddress)
	}
	reply, err := u.transport.RoundTrip(r)
	clientEndedIt := r.Context().Err() != nil || e.failedByClient()
	if err == nil || errors.Is(err, errUnreachable) || clientEndedIt {
		return reply, err
	}
	u.logFailure.Do(func() { u.log.Warn("a request got no reply", "error", err) })
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return nil, errBackendSlow
	}
	return nil, errBackendFailed
}

func (u *upstream) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := u.address.Dial(limited)
	if err != nil {
		if ctx.Err() != nil { // that says nothing of the backend
			return nil, err
		}
		return nil, u.avoid(err)
	}
	if u.avoidedUntil.Swap(nil) != nil {
		u.log.Info("the backend takes connections again")
	}
	return &netconn.TimedWriter{Conn: conn, Timeout: u.writeTimeout}, nil
}

// avoid makes requests pass over the backend for a while, and returns errUnreachable.
func (u *upstream) avoid(why error) error {
	if u.avoidedUntil.Swap(new(time.Now().Add(avoidFor))) == nil {
		u.log.Warn("cannot connect to the backend", "error", why)
	}
	// The next attempt must connect, or it would not show that the backend is back.
	u.transport.CloseIdleConnections()
	return errUnreachable
}

// mayBeTried lets one request at a time try a backend that was avoided, so that only
// that one waits if its machine is still gone.
func (u *upstream) mayBeTried() bool {
	until := u.avoidedUntil.Load()
	if until == nil {
		return true
	}
	now := time.Now()
	return now.After(*until) && u.avoidedUntil.CompareAndSwap(until, new(now.Add(connectTimeout+avoidFor)))
}
