package httpproxy_test

import (
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/sidecar/httpproxy"
)

func TestKeysGoToTheirOwnersAndAreCounted(t *testing.T) {
	s := start(t, httpproxy.Config{}, echo)
	for key, backend := range s.routes() {
		owner, _ := s.client.Owner(key)
		assert.Equal(t, owner.ID, backend, key)
	}
	for _, path := range []string{"/a", "/b?c", "/d", "/e", "/f"} {
		owner, _ := s.client.Owner("site" + path)
		assert.Equal(t, owner.ID, s.dial().send("GET "+path+" HTTP/1.1\r\nHost: site\r\n\r\n").reply().backend(), "without a key, by the URL")
	}
	require.Eventually(t, func() bool {
		seen, err := s.coordinator.Admin.Load(t.Context(), "web")
		return err == nil && seen.Rate > 0
	}, ringtest.Patience, 20*time.Millisecond, "the proxy reports its load")

	before := s.routes()
	s.coordinator.Stop()
	assert.Equal(t, before, s.routes(), "without a coordinator")
}

func TestADeadOrDownBackendIsSkippedAndGetsItsKeysBack(t *testing.T) {
	s := start(t, httpproxy.Config{}, echo)
	before := s.routes()
	s.mark("b", false)
	whileDown := s.routes()
	substitutes := map[string]bool{}
	for key, now := range whileDown {
		if before[key] == "b" {
			substitutes[now] = true
		} else {
			assert.Equal(t, before[key], now, "no other key moves")
		}
	}
	assert.ElementsMatch(t, []string{"a", "c"}, slices.Collect(maps.Keys(substitutes)))

	s.backends["b"].Close()
	s.mark("b", true)
	require.Eventually(t, func() bool { return s.post(s.keyOf("b")).status == http.StatusOK }, ringtest.Patience, time.Millisecond)
	assert.Equal(t, whileDown, s.routes(), "the same substitutes, which get whole bodies")

	s.startBackend("b", s.backends["b"].Listener.Addr().String())
	require.Eventually(t, func() bool { return s.post(s.keyOf("b")).backend() == "b" }, ringtest.Patience, 20*time.Millisecond)
	assert.Equal(t, before, s.routes())

	for _, id := range []string{"a", "b", "c"} {
		s.mark(id, false)
	}
	assert.Equal(t, http.StatusServiceUnavailable, s.post("k").status)
}

func TestTheFirstRequestToADeadBackendGoesToAnother(t *testing.T) {
	s := start(t, httpproxy.Config{}, echo)
	s.backends["b"].Close()
	key := s.keyOf("b")
	r := s.post(key)
	assert.Equal(t, http.StatusOK, r.status)
	assert.Equal(t, key, r.body)
}

func TestOwnersOnlyFailsRatherThanGoElsewhere(t *testing.T) {
	s := start(t, httpproxy.Config{OwnersOnly: true}, echo)
	s.backends["b"].Close()
	key := s.keyOf("b")
	assert.Equal(t, http.StatusServiceUnavailable, s.post(key).status)
	s.startBackend("b", s.backends["b"].Listener.Addr().String())
	assert.Equal(t, "b", s.post(key).backend(), "the only owner is tried at once")

	s.run(change.Batch{Replicas: 2})
	owners := s.client.Route(key).Read()
	s.mark(owners[0].ID, false)
	assert.Equal(t, owners[1].ID, s.post(key).backend())
}

func TestARequestThatMayHaveBeenCarriedOutIsNotRepeated(t *testing.T) {
	var crashes atomic.Int32
	s := start(t, httpproxy.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			crashes.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	for _, request := range []string{
		"GET /crash HTTP/1.1\r\nHost: site\r\nX-Key: k\r\n\r\n",
		"POST /crash HTTP/1.1\r\nHost: site\r\nX-Key: k\r\nIdempotency-Key: 1\r\n\r\n",
		"POST /crash HTTP/1.1\r\nHost: site\r\nX-Key: k\r\nContent-Length: 1\r\n\r\nx",
	} {
		s.post("k") // net/http repeats only over a connection that it has used before
		assert.Equal(t, http.StatusBadGateway, s.dial().send(request).reply().status)
		assert.EqualValues(t, 1, crashes.Swap(0), request)
	}
}

func TestAMovingKeyChangesBackendAtCutover(t *testing.T) {
	s := start(t, httpproxy.Config{}, echo)
	setOverlap := func(overlap time.Duration) {
		s.run(change.Batch{Settings: &change.Tuning{Overlap: new(ring.Duration(overlap))}})
	}
	before := s.routes()
	setOverlap(time.Hour)
	_, err := s.coordinator.Admin.Submit(t.Context(), "web", change.Batch{Join: []change.Member{s.newBackend("d")}}, 0)
	require.NoError(t, err)
	s.awaitPhase(ring.Transfer)
	assert.Equal(t, before, s.routes())

	var moving string
	for key := range before {
		if s.client.Route(key).Moving() {
			moving = key
		}
	}
	s.mark(before[moving], false)
	assert.Equal(t, "d", s.post(moving).backend(), "the other side of the move is the first substitute")
	s.mark(before[moving], true)

	setOverlap(time.Second)
	ringtest.Until(t, s.client, "cutover", func(r *ring.Ring) bool { return r.Share("d") > 0 })
	assert.Equal(t, "d", s.post(moving).backend())
}

func TestAProxyThatIsItsOwnBackendEndsTheLoop(t *testing.T) {
	s := start(t, httpproxy.Config{}, echo)
	s.run(change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Addr: s.addr}}}})
	assert.Equal(t, http.StatusLoopDetected, s.post(s.keyOf("a")).status)
}

func TestRingsWithGuaranteesAreRefused(t *testing.T) {
	t.Parallel()
	coordinator := ringtest.Start(t)
	for _, handoff := range []ring.Handoff{ring.Shared, ring.Exclusive} {
		name := string(handoff)
		ringtest.Create(t, coordinator.Admin, name, change.Settings{Handoff: handoff})
		follower := ringtest.Dial(t, client.Config{Endpoints: []string{coordinator.URL}, Ring: name})
		_, err := httpproxy.New(follower, coordinator.Admin, httpproxy.Config{})
		assert.ErrorContains(t, err, "is "+name)
	}
}
