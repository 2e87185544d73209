package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

const testTimeout = 20 * time.Second

// scriptedCoordinator is a coordinator that says what a test tells it to, true or not.
type scriptedCoordinator struct {
	*httptest.Server
	t       *testing.T
	watches chan *watch
}

// watch is one request for the stream. Closing events ends it.
type watch struct {
	lastEventID string
	status      chan int
	events      chan *ring.Delta
}

func newScripted(t *testing.T) *scriptedCoordinator {
	s := &scriptedCoordinator{t: t, watches: make(chan *watch)}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *scriptedCoordinator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	this := &watch{lastEventID: r.Header.Get("Last-Event-ID"), status: make(chan int, 1), events: make(chan *ring.Delta, 1000)}
	gone := r.Context().Done()
	select {
	case s.watches <- this:
		w.WriteHeader(<-this.status)
	case <-gone:
	}
	for {
		select {
		case d, open := <-this.events:
			if !open {
				return
			}
			data, _ := json.Marshal(d)
			switch {
			case d == nil:
				fmt.Fprint(w, ":\n\n")
			case d.Prev == 0:
				fmt.Fprintf(w, "event: snapshot\ndata: %s\n\n", data)
			default:
				fmt.Fprintf(w, "event: delta\ndata: %s\n\n", data)
			}
			w.(http.Flusher).Flush()
		case <-gone:
			return
		}
	}
}

// answer waits for the next request, and answers it with a status and events.
func (s *scriptedCoordinator) answer(status int, events ...*ring.Delta) *watch {
	w := receive(s.t, s.watches)
	w.send(events...)
	if status != http.StatusOK {
		close(w.events)
	}
	w.status <- status
	return w
}

func (s *scriptedCoordinator) stream(events ...*ring.Delta) *watch {
	return s.answer(http.StatusOK, events...)
}

func (w *watch) send(events ...*ring.Delta) {
	for _, d := range events {
		w.events <- d
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testTimeout):
		t.Fatal("nothing arrived")
	}
	return value
}

// dial runs Dial while script plays the coordinator.
func dial(t *testing.T, config client.Config, script func()) (c *client.Client, err error) {
	config.Ring = "r"
	done := make(chan struct{})
	go func() {
		defer close(done)
		c, err = client.Dial(t.Context(), config)
	}()
	script()
	receive(t, done)
	if err == nil {
		t.Cleanup(func() { c.Close() })
	}
	return c, err
}

// connect returns a client that has been sent a snapshot, and its stream.
func (s *scriptedCoordinator) connect(config client.Config, snapshot *ring.Delta) (*client.Client, *watch) {
	var w *watch
	config.Endpoints = append([]string{s.URL}, config.Endpoints...)
	c, err := dial(s.t, config, func() { w = s.stream(snapshot) })
	require.NoError(s.t, err)
	return c, w
}

func awaitEpoch(t *testing.T, c *client.Client, epoch uint64) {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	require.NoError(t, c.WaitFor(ctx, epoch))
}

// history is a ring's epochs by number. In epoch n its only node is at "host:n".
type history struct {
	rings  []*ring.Ring
	deltas []*ring.Delta
}

func newHistory(t *testing.T, uid string, epochs int) history {
	r, err := ring.New("r", uid, ring.Defaults(), time.Now())
	require.NoError(t, err)
	h := history{rings: []*ring.Ring{nil, r}, deltas: make([]*ring.Delta, 2)}
	for range epochs - 1 {
		d := r.Draft(time.Now())
		d.Nodes = []ring.Node{{ID: "a", Addr: fmt.Sprint("host:", d.Epoch), Weight: 1, State: ring.Active}}
		d.Ranges = ring.Ranges{{Span: ring.Everything, Version: d.Epoch, Owners: []string{"a"}}}
		r, err = r.Next(d)
		require.NoError(t, err)
		h.rings = append(h.rings, r)
		h.deltas = append(h.deltas, d)
	}
	return h
}

func (h history) snapshot(epoch int) *ring.Delta { return h.rings[epoch].Snapshot() }

func (h history) mark(epoch int) string { return ring.Mark(uint64(epoch), h.rings[epoch].Checksum()) }
