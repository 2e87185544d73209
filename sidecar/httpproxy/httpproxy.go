// Package httpproxy sends the HTTP requests of each key to one member of a timed
// ring. The members know nothing of Ringward. It never changes the ring, and never
// sends a request twice: it tries another member only if it could not connect.
//
// A request passes through listener.go (the client's connection), forward.go (its
// key, its headers and the reply), route.go (which backend) and upstream.go (the
// connections to that backend).
package httpproxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/load"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/sidecar/internal/requestkey"
)

// KeyForms lists what Config.Key may be.
const KeyForms = requestkey.Forms

// The defaults of Config.
const (
	DefaultMaxBody        = 1 << 30
	DefaultClientTimeout  = 30 * time.Second
	DefaultBackendTimeout = time.Minute
	DefaultGrace          = 25 * time.Second // below the 30 s after which Kubernetes kills
)

const (
	maxHeaderBytes = 64 << 10
	// clientIdleTimeout is above the minute for which common load balancers keep a
	// connection, so that they close it first.
	clientIdleTimeout = 75 * time.Second
)

// Config has a usable zero value.
type Config struct {
	// Key is one of KeyForms. The default is the URL.
	Key string
	// RequireKey refuses a request that has no key. Otherwise it goes by its URL.
	RequireKey bool
	// OwnersOnly fails a request whose owners cannot be reached. Otherwise another member gets it.
	OwnersOnly bool
	// TrustForwarded keeps what clients say in Forwarded and X-Forwarded-* headers.
	TrustForwarded bool
	// MaxBody is the most bytes in a request's body.
	MaxBody int64
	// ClientTimeout is how long a client may take over a request's headers, and how
	// long it may pause while it sends a body or reads a reply.
	ClientTimeout time.Duration
	// BackendTimeout is how long a backend may take to begin its reply, and how long
	// it may pause while it reads a request.
	BackendTimeout time.Duration
	// Grace is how long requests and WebSockets may go on once the proxy is told to stop.
	Grace time.Duration
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	c.Key = cmp.Or(c.Key, "url")
	c.MaxBody = cmp.Or(c.MaxBody, DefaultMaxBody)
	c.ClientTimeout = cmp.Or(c.ClientTimeout, DefaultClientTimeout)
	c.BackendTimeout = cmp.Or(c.BackendTimeout, DefaultBackendTimeout)
	c.Grace = cmp.Or(c.Grace, DefaultGrace)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// CheckKey says why text cannot be a Config.Key.
func CheckKey(text string) error {
	_, err := requestkey.Parse(text)
	return err
}

// Proxy routes requests by one ring.
type Proxy struct {
	config   Config
	key      requestkey.Spec
	client   *client.Client
	admin    *admin.Client
	load     *load.Reporter
	backends backends
	reverse  *httputil.ReverseProxy
	// loopMark is added to each request, to tell one that comes back to this process.
	loopMark string
}

// New refuses a ring whose guarantees a proxy would break. The admin client
// reports load. Both clients must stay open until Serve has returned.
func New(follower *client.Client, a *admin.Client, config Config) (*Proxy, error) {
	config = config.withDefaults()
	key, err := requestkey.Parse(config.Key)
	if err != nil {
		return nil, err
	}
	if err := checkHandoff(follower.Ring()); err != nil {
		return nil, err
	}
	p := &Proxy{config: config, key: key, client: follower, admin: a, loopMark: "ringward-" + rand.Text()[:12]}
	p.backends.config = config
	p.reverse = p.newReverseProxy()
	return p, nil
}

func checkHandoff(r *ring.Ring) error {
	const advice = "call its nodes through client/call or 'ringward agent', or make a ring with --handoff timed"
	switch r.Settings().Handoff {
	case ring.Shared:
		return fmt.Errorf("ring %s is shared, so a request must reach a majority of its owners, and the proxy sends it to one: %s", r.Name(), advice)
	case ring.Exclusive:
		return fmt.Errorf("ring %s is exclusive, so only the holder of a key's lease may serve it, and the proxy cannot tell who that is: %s", r.Name(), advice)
	}
	return nil
}

// Serve proxies the listener's connections until ctx ends. It then closes the listener,
// and waits for the requests under way. What outlasts Config.Grace is cut off.
// It may be called once.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) error {
	p.load = load.Start(p.admin, p.client.Ring(), load.Config{Logger: p.config.Logger})
	defer p.load.Close()
	defer p.backends.closeIdle()

	life, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	clients := &clientListener{Listener: listener, life: life, timeout: p.config.ClientTimeout}
	server := &http.Server{
		Handler:           http.HandlerFunc(p.forward),
		BaseContext:       func(net.Listener) context.Context { return life },
		ConnState:         noteState,
		ReadHeaderTimeout: p.config.ClientTimeout,
		IdleTimeout:       clientIdleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(p.config.Logger.Handler(), slog.LevelWarn),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(clients) }()
	select {
	case <-ctx.Done():
	case err := <-served:
		served <- err
	}

	grace := time.AfterFunc(p.config.Grace, cutOff)
	defer grace.Stop()
	_ = server.Shutdown(life) // it fails only when the grace is over
	err := <-served
	clients.open.Wait() // Shutdown does not wait for WebSockets
	if life.Err() != nil {
		p.config.Logger.Warn("cut off the connections that were still open", "after", p.config.Grace)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
