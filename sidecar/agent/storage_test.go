package agent

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/storetest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func shared() change.Settings {
	return change.Settings{Replicas: 3, Partitions: 8}
}

func openStorage(t *testing.T, app *testApp, timeout time.Duration) *storage {
	server := httptest.NewServer(app)
	t.Cleanup(server.Close)
	s := newSession(strings.TrimPrefix(server.URL, "http://"), timeout, slog.New(slog.DiscardHandler))
	t.Cleanup(s.close)
	require.NoError(t, s.open(t.Context()))
	return &storage{session: s}
}

func version(count uint64) []records.Record {
	return []records.Record{{Position: records.Position{Hash: 1, Key: []byte("k")}, Stamp: guard.NewStamp(count, 0, 0)}}
}

func TestAPlainSortedMapMakesAStorage(t *testing.T) {
	t.Parallel()
	require.NoError(t, storetest.CheckStorage(t.Context(), storetest.Subject[records.Storage]{
		Volatile: true,
		Open: func(string) (records.Storage, func() error, error) {
			return openStorage(t, &testApp{}, ringtest.Patience), nil, nil
		},
	}))
}

// If the first put were given up on, it would land on top of the second.
func TestASlowPutHoldsUpTheNextOfItsKey(t *testing.T) {
	t.Parallel()
	app := &testApp{}
	st := openStorage(t, app, ringtest.Patience)
	ctx, giveUp := context.WithCancel(t.Context())
	var merges sync.WaitGroup
	app.intercept("/ringward/put", func(http.ResponseWriter, *http.Request) bool {
		app.set(func() { app.before = nil })
		giveUp()
		second := make(chan struct{})
		merges.Go(func() {
			defer close(second)
			assert.NoError(t, st.Merge(t.Context(), version(2)))
		})
		select {
		case <-second:
			t.Error("the second write overtook the first")
		case <-time.After(300 * time.Millisecond):
		}
		return false
	})
	require.NoError(t, st.Merge(ctx, version(1)))
	merges.Wait()
	got, err := st.Get(t.Context(), version(2)[0].Position)
	require.NoError(t, err)
	require.Equal(t, version(2)[0].Stamp, got.Stamp)
}

func TestAStorageThatHangsOrLosesAnAnswerEndsTheSession(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"gave no answer to /ringward/put": func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) },
		"not answered /ringward/put":      func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true },
	} {
		app := &testApp{}
		st := openStorage(t, app, 2*time.Second)
		app.intercept("/ringward/put", fault)
		require.Error(t, st.Merge(t.Context(), version(1)))
		app.set(func() { app.before = nil })
		assert.ErrorContains(t, st.Merge(t.Context(), version(2)), want)
	}
}

func TestAWrongAnswerIsNotTakenForNoData(t *testing.T) {
	t.Parallel()
	app := &testApp{}
	st := openStorage(t, app, ringtest.Patience)
	wrong := []string{"", "{}", "null", "<html>", `{"values": [], "entries": null}`, `{"values": ["x"], "entries": [{"key": "zz"}]}`}
	for _, text := range wrong {
		app.set(func() {
			app.before = func(w http.ResponseWriter, _ *http.Request) bool {
				_, _ = io.WriteString(w, text)
				return true
			}
		})
		_, err := st.Get(t.Context(), records.Position{})
		assert.Error(t, err, text)
		assert.Error(t, st.Scan(t.Context(), records.Position{}, 9, func(records.Record) bool { return true }), text)
	}
}

const someKeys = 20

func (f *fleet) putAll(via *testAgent, value string) {
	for i := range someKeys {
		got := f.send(http.MethodPut, fmt.Sprint(via.LocalURL, "/kv/a//%00", i), value, nil)
		require.Equal(f.t, http.StatusOK, got.status, "%s", got.body)
	}
}

func (f *fleet) requireAll(via *testAgent, value string) {
	for i := range someKeys {
		require.Equal(f.t, value, string(f.send(http.MethodGet, fmt.Sprint(via.LocalURL, "/kv/a//%00", i), "", nil).body))
	}
}

func TestAnApplicationThatLostItsDataIsRebuiltBeforeItServes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared())
	var agents []*testAgent
	for _, id := range []string{"a", "b", "c"} {
		agents = append(agents, f.start(id, withShortPings, func(c *Config) { c.Node.Dir = t.TempDir() }))
	}
	f.putAll(agents[0], "value")
	assert.Equal(t, http.StatusRequestEntityTooLarge, f.send(http.MethodPut, agents[0].URL+"/kv/k", strings.Repeat("x", records.MaxValue+1), nil).status)
	assert.Equal(t, http.StatusNotFound, f.send(http.MethodGet, agents[0].URL+"/key/k", "", nil).status)

	// In the end, no replica has anything from before.
	for _, a := range agents {
		id := a.config.Node.ID
		before, _ := f.client.Ring().Node(id)
		a.app.set(func() { a.app.session, a.app.stored = "", nil })
		ringtest.Until(t, f.client, id+" to be rebuilt", func(r *ring.Ring) bool {
			now, _ := r.Node(id)
			return now.Storage != before.Storage && now.Up && now.State == ring.Active && r.Phase() == ring.Stable
		})
	}
	f.requireAll(agents[0], "value")

	// An application that kept its data is the same replica as before.
	a := agents[0]
	before, _ := f.client.Ring().Node("a")
	last := a.member.Load()
	a.app.set(func() { a.app.session = "" })
	f.until("a new session", func() bool { m := a.member.Load(); return m != nil && m != last })
	f.awaitReady(a)
	after, _ := f.client.Ring().Node("a")
	assert.Equal(t, before.Storage, after.Storage)

	a.stop()
	require.NoError(t, a.Wait())
	stranger := f.launch("d", a.app, func(c *Config) { c.Node.Dir = t.TempDir() })
	assert.ErrorContains(t, stranger.Wait(), `has the data of node "a"`)
}
