package node_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// fullStore is a Store that takes no writes.
type fullStore struct{ node.Store }

func (fullStore) Import(context.Context, io.Reader) error { return errors.New("the disk is full") }

// serveGuarded serves a handler behind a member's guard, and returns its URL.
func (f *fleet) serveGuarded(m *member, handler http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { // as recovery middleware does
			if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // a panic's value is never wrapped
				panic(cause)
			}
		}()
		m.Guard(handler).ServeHTTP(w, r)
	}))
	f.t.Cleanup(server.Close)
	return server.URL
}

// sendUnchecked leaves it to Ticket.Do whether an answer is a success.
func (f *fleet) sendUnchecked(ctx context.Context, ticket guard.Ticket, addr string) (status int, err error) {
	ticket.Addr = addr
	request, err := ticket.NewRequest(ctx, http.MethodPost, "/", nil)
	if err != nil {
		return 0, err
	}
	reply, err := ticket.Do(f.http, request)
	if err != nil {
		return 0, err
	}
	return reply.StatusCode, reply.Body.Close()
}

func commit(r *http.Request) error { return node.RequestOf(r).Commit(r.Context(), []byte("{}")) }

func TestAWriteThatWasNotStoredIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	config := f.config("a")
	config.Store = fullStore{config.Store}
	a := f.startReady(config)
	f.latest()
	var addr string
	quorum, err := call.NewQuorum(f.client, call.Replica[int]{
		Get: func(context.Context, guard.Ticket) (int, guard.Stamp, error) { return 0, guard.Stamp{}, nil },
		Put: func(ctx context.Context, ticket guard.Ticket, _ int, _ guard.Stamp) error {
			_, err := f.sendUnchecked(ctx, ticket, addr)
			return err
		},
	})
	require.NoError(t, err)
	defer quorum.Close()

	for cause, handler := range map[string]http.HandlerFunc{
		"the disk is full": func(w http.ResponseWriter, r *http.Request) { guard.WriteError(w, commit(r)) },
		"Commit failed":    func(_ http.ResponseWriter, r *http.Request) { _ = commit(r) },
		"panicked":         func(http.ResponseWriter, *http.Request) { panic("a bug") },
		"404":              func(w http.ResponseWriter, r *http.Request) { _ = commit(r); http.NotFound(w, r) },
	} {
		addr = f.serveGuarded(a, handler)
		_, err := quorum.Write(f.ctx, "key", 1)
		require.ErrorContains(t, err, cause)
		require.ErrorIs(t, err, guard.ErrUnknown)
		require.NoError(t, f.ctx.Err(), "a node's last word is not retried")
	}

	tooEarly := f.serveGuarded(a, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusCreated)
		_ = commit(r)
	})
	_, err = f.sendUnchecked(f.ctx, guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Write), tooEarly)
	require.ErrorIs(t, err, guard.ErrUnknown)
}

func TestOnlyAHandlerCanSayThatAKeyIsNotFound(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.join("a")[0]
	ticket := guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Read)

	status, err := f.sendUnchecked(f.ctx, ticket, f.serveGuarded(a, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "no value for "+node.RequestOf(r).Key, http.StatusNotFound)
	}))
	require.NoError(t, err)
	require.Equal(t, http.StatusNotFound, status)

	_, err = f.sendUnchecked(f.ctx, ticket, f.serveGuarded(a, http.NewServeMux().ServeHTTP))
	require.ErrorContains(t, err, "404")
}

// A node of the first release answers as this one does, but for guard.HandledHeader.
func TestAKeyIsNotFoundOnANodeThatMarksNoAnswer(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.join("a")[0]
	proxy := f.proxyTo(f.serveGuarded(a, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "no value for "+node.RequestOf(r).Key, http.StatusNotFound)
	}))
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Header.Del(guard.HandledHeader)
		return nil
	}
	unmarked := httptest.NewServer(proxy)
	defer unmarked.Close()

	status, err := f.sendUnchecked(f.ctx, guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Read), unmarked.URL)
	require.NoError(t, err)
	require.Equal(t, http.StatusNotFound, status)
}

func TestAProxysFailureIsRetriedAndNeverCounted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	f.join("a")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer proxy.Close()
	attempts := 0
	failsOnce := func(ctx context.Context, ticket guard.Ticket) error {
		attempts++
		if attempts > 1 {
			return nil
		}
		_, err := f.sendUnchecked(ctx, ticket, proxy.URL)
		return err
	}
	require.ErrorIs(t, call.Owner(f.ctx, f.client, "key", guard.Write, failsOnce), guard.ErrUnknown, "the node may have had it")
	attempts = 0
	require.NoError(t, call.Owner(f.ctx, f.client, "key", guard.Read, failsOnce))
	require.Equal(t, 2, attempts)
}

// endlessBody has no end, and counts what is read of it.
type endlessBody struct{ read int }

func (s *endlessBody) Read(p []byte) (int, error) {
	if s.read > 4*node.DefaultMaxRecord {
		return 0, errors.New("the node is still reading")
	}
	s.read += len(p)
	return copy(p, strings.Repeat(" ", len(p))), nil
}

func TestARecordHasALimit(t *testing.T) {
	t.Parallel()
	const limit = 1000
	f := newFleet(t, exclusive())
	config := f.config("a")
	config.MaxRecord = 2 * limit
	a := f.startReady(config)
	a.stallExports()
	config = f.config("b")
	config.MaxRecord = limit
	b := f.start(config)
	f.untilTransfer()
	r := f.latest()
	key := "k"
	for !r.Route(key).Moving() {
		key += "k"
	}

	forward := guard.NewTicket(r, r.Route(key).New()[0], key, guard.Forward)
	endless, err := forward.NewRequest(f.ctx, http.MethodPost, node.PeersPath+"v1/forward", &endlessBody{})
	require.NoError(t, err)
	direct := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		b.Peers().ServeHTTP(w, r)
		return w.Result(), nil
	})}
	_, err = forward.Do(direct, endless) //nolint:bodyclose // it fails
	require.ErrorContains(t, err, "over the limit of 1000 bytes")

	request, err := a.Admit(f.ctx, guard.NewTicket(r, ring.Owner{ID: "a"}, key, guard.Write))
	require.NoError(t, err)
	defer request.Done() //nolint:errcheck // nothing is answered
	commitSized := func(size int) error { return request.Commit(f.ctx, []byte("{}"+strings.Repeat(" ", size-2))) }
	require.NoError(t, commitSized(limit))
	require.ErrorContains(t, commitSized(limit+1), "over the limit of 1000 bytes")
	require.NoError(t, f.ctx.Err(), "it is not forwarded again and again")
	require.ErrorContains(t, commitSized(2*limit+1), "over the limit of 2000 bytes")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return send(r) }
