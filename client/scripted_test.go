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

const patience = 20 * time.Second

// scripted is a coordinator that says what a test tells it to, true or not.
type scripted struct {
	*httptest.Server
	t       *testing.T
	watches chan *watch
}

// watch is one request for the stream. Closing events ends it.
type watch struct {
	resumes string
	status  chan int
	events  chan *ring.Delta
}

func newScripted(t *testing.T) *scripted {
	s := &scripted{t: t, watches: make(chan *watch)}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	this, gone := &watch{r.Header.Get("Last-Event-ID"), make(chan int, 1), make(chan *ring.Delta, 1000)}, r.Context().Done()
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
			if data, _ := json.Marshal(d); d == nil {
				fmt.Fprint(w, ":\n\n")
			} else if d.Prev == 0 {
				fmt.Fprintf(w, "event: snapshot\ndata: %s\n\n", data)
			} else {
				fmt.Fprintf(w, "event: delta\ndata: %s\n\n", data)
			}
			w.(http.Flusher).Flush()
		case <-gone:
			return
		}
	}
}

// answer waits for the next request, and answers it with a status and events.
func (s *scripted) answer(status int, events ...*ring.Delta) *watch {
	w := receive(s.t, s.watches)
	if w.send(events...); status != http.StatusOK {
		close(w.events)
	}
	w.status <- status
	return w
}

func (s *scripted) stream(events ...*ring.Delta) *watch { return s.answer(http.StatusOK, events...) }

func (w *watch) send(events ...*ring.Delta) {
	for _, d := range events {
		w.events <- d
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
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
	if receive(t, done); err == nil {
		t.Cleanup(func() { c.Close() })
	}
	return c, err
}

// connect returns a client that has been sent a snapshot, and its stream.
func (s *scripted) connect(config client.Config, snapshot *ring.Delta) (*client.Client, *watch) {
	var w *watch
	config.Endpoints = append([]string{s.URL}, config.Endpoints...)
	c, err := dial(s.t, config, func() { w = s.stream(snapshot) })
	require.NoError(s.t, err)
	return c, w
}

func reach(t *testing.T, c *client.Client, epoch uint64) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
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
	h := history{[]*ring.Ring{nil, r}, make([]*ring.Delta, 2)}
	for range epochs - 1 {
		d := r.Draft(time.Now())
		d.Nodes = []ring.Node{{ID: "a", Addr: fmt.Sprint("host:", d.Epoch), Weight: 1, State: ring.Active}}
		d.Ranges = ring.Ranges{{Span: ring.Everything, Version: d.Epoch, Owners: []string{"a"}}}
		r, err = r.Next(d)
		require.NoError(t, err)
		h.rings, h.deltas = append(h.rings, r), append(h.deltas, d)
	}
	return h
}

func (h history) snapshot(epoch int) *ring.Delta { return h.rings[epoch].Snapshot() }

func (h history) mark(epoch int) string { return ring.Mark(uint64(epoch), h.rings[epoch].Checksum()) }
