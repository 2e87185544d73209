package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/sidecar/internal/requestkey"
)

// The paths for callers that know nothing of the ring.
const (
	keyPath       = "/key/"
	partitionPath = "/partition/"
	recordsPath   = "/kv/"
	lookupPath    = "/lookup"
	readyPath     = "/ready"
)

// The limits on a request, and on the application's answer to it.
const (
	maxHead = 32 << 10
	maxBody = 4 << 20
	// maxPeerHead has room for a caller's head, and for the ticket that an agent adds.
	maxPeerHead = 2 * maxHead
	// readTimeout is for the head, and again for the body.
	readTimeout  = 10 * time.Second
	writeTimeout = 10 * time.Second
)

// httpError is an answer that the agent gives by itself, to a request that had no effect.
type httpError struct {
	status int
	text   string
}

func (e *httpError) Error() string { return e.text }

func refuse(status int, format string, args ...any) error {
	return &httpError{status: status, text: fmt.Sprintf(format, args...)}
}

// router answers a request, unless it returns an error.
type router func(http.ResponseWriter, *http.Request) error

// handler uses no ServeMux, which would redirect a key such as "a//b" or "..".
func (a *Agent) handler(tokens []string, route router) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Body != http.NoBody {
			// net/http lifts the deadline at the end of the body.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
		}
		requestkey.KeepEscapes(r.URL)
		var err error
		switch {
		case r.URL.Path == readyPath: // a probe has no credential
			err = a.serveReady(w)
		case len(tokens) == 0 && isFromWebPage(r):
			err = refuse(http.StatusForbidden, "an agent without a token serves no web page, and only the host localhost or a loopback address")
		case len(tokens) == 0:
			err = route(w, r)
		case !hasToken(r, tokens):
			w.Header().Set("WWW-Authenticate", "Bearer")
			err = refuse(http.StatusUnauthorized, "send one of the agent's peer tokens, as Authorization: Bearer TOKEN")
		default:
			r.Header.Del("Authorization")
			err = route(w, r)
		}
		if err != nil {
			writeError(w, err)
		}
	})
}

func writeError(w http.ResponseWriter, err error) {
	startWriting(w)
	if own, ok := errors.AsType[*httpError](err); ok {
		http.Error(w, own.text, own.status)
		return
	}
	guard.WriteError(w, err)
}

func startWriting(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
}

// routeAny serves other agents, callers that route for themselves, and all that routeCaller does.
func (a *Agent) routeAny(w http.ResponseWriter, r *http.Request) error {
	isForNode := strings.HasPrefix(r.URL.Path, node.PeersPath)
	switch {
	case r.URL.Path == relayPath:
		return a.serveRelayed(w, r)
	case isForNode:
		m, err := a.currentMember()
		if err == nil {
			m.peerHandler.ServeHTTP(w, r)
		}
		return err
	case r.Header.Get(guard.TicketHeader) != "":
		return a.serveTicketed(w, r)
	}
	return a.routeCaller(w, r)
}

func (a *Agent) routeCaller(w http.ResponseWriter, r *http.Request) error {
	if headSize(r) > maxHead {
		return refuse(http.StatusRequestHeaderFieldsTooLarge, "the request line and the headers may have %d bytes", maxHead)
	}
	path := r.URL.EscapedPath()
	switch {
	case strings.HasPrefix(path, keyPath):
		return a.serveByKey(w, r, path[len(keyPath):])
	case strings.HasPrefix(path, partitionPath):
		return a.serveByPartition(w, r, path[len(partitionPath):])
	case strings.HasPrefix(path, recordsPath):
		return a.serveRecord(w, r)
	case path == lookupPath:
		return a.serveLookup(w, r)
	}
	return refuse(http.StatusNotFound, "an agent serves /key/KEY/PATH, /partition/N/PATH, /kv/KEY, /lookup and /ready")
}

func headSize(r *http.Request) int {
	size := len(r.Method) + len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}

// readBody reads a whole body before anything is admitted, so a slow caller holds up no handoff.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	var body []byte
	var err error = &http.MaxBytesError{Limit: limit}
	if r.ContentLength <= limit {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	}
	if err == nil {
		return body, nil
	}
	w.Header().Set("Connection", "close")
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body may have %d bytes", limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, refuse(http.StatusRequestTimeout, "the body must arrive within %s", readTimeout)
	}
	return nil, refuse(http.StatusBadRequest, "the body cannot be read: %v", err)
}

func checkKey(key string) error {
	if len(key) > records.MaxKey {
		return refuse(http.StatusRequestURITooLong, "a key may have %d bytes", records.MaxKey)
	}
	return nil
}

// currentMember fails with a refusal, so that callers try again.
func (a *Agent) currentMember() (*member, error) {
	m := a.member.Load()
	if m == nil {
		return nil, &guard.Refusal{Reason: "node " + a.config.Node.ID + " is down: " + *a.outage.Load()}
	}
	return m, nil
}

// alreadyEnded makes Node.Ready answer at once.
var alreadyEnded = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (a *Agent) serveReady(w http.ResponseWriter) error {
	m := a.member.Load()
	if m == nil {
		return refuse(http.StatusServiceUnavailable, "%s", *a.outage.Load())
	}
	if a.stopping.Load() {
		return refuse(http.StatusServiceUnavailable, "the agent is stopping")
	}
	err := m.Ready(alreadyEnded)
	if errors.Is(err, context.Canceled) {
		return refuse(http.StatusServiceUnavailable, "the node has yet to join, or to be up: its standing is %s", m.Standing())
	}
	if err != nil {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	startWriting(w)
	_, _ = io.WriteString(w, "ready\n")
	return nil
}

func (a *Agent) serveRecord(w http.ResponseWriter, r *http.Request) error {
	if !a.config.keepsRecords() {
		return refuse(http.StatusNotFound, "this agent keeps no records: start it with --dir")
	}
	if err := checkKey(strings.TrimPrefix(r.URL.Path, recordsPath)); err != nil {
		return err
	}
	value, err := readBody(w, r, records.MaxValue)
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(value))
	// The gateway takes up to as long again before it writes.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * writeTimeout))
	a.records.Gateway(recordsPath).ServeHTTP(w, r)
	return nil
}

// serveLookup answers as the coordinator's lookup does, from the agent's own ring.
func (a *Agent) serveLookup(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		return refuse(http.StatusMethodNotAllowed, "use GET")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || len(query["key"])+len(query["partition"]) != 1 {
		return refuse(http.StatusBadRequest, "give one of ?key=KEY and ?partition=N, percent-encoded")
	}
	current := a.client.Ring()
	key := query.Get("key")
	if query.Has("partition") {
		key, err = keyOfPartition(current, query.Get("partition"))
	}
	if err := cmp.Or(err, checkKey(key)); err != nil {
		return err
	}
	route := current.Route(key)
	if _, hasOwner := route.Owner(); !hasOwner {
		return refuse(http.StatusServiceUnavailable, "ring %s has no members", current.Name())
	}
	if partition, err := current.PartitionOf(key); err == nil {
		w.Header().Set(partitionHeader, strconv.Itoa(partition))
	}
	w.Header().Set("Content-Type", "application/json")
	startWriting(w)
	_, _ = w.Write(append(wire.AppendRoute(nil, current, route), '\n'))
	return nil
}

func keyOfPartition(r *ring.Ring, number string) (string, error) {
	partition, err := strconv.Atoi(number)
	if err != nil {
		return "", refuse(http.StatusBadRequest, "a partition is a number, not %.40q", number)
	}
	key, err := r.PartitionKey(partition)
	if err != nil {
		return "", refuse(http.StatusNotFound, "%v", err)
	}
	return key, nil
}
