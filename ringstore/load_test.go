package ringstore_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// holder is one coordinator's reports on one ring.
type holder struct {
	*ringstore.Loads
	t    *testing.T
	ring *ring.Ring
}

func hold(t *testing.T, s *store, period time.Duration) holder {
	r, err := ring.New("r", "uid", ring.Defaults(), time.Now())
	require.NoError(t, err)
	return holder{s.Loads(period), t, r}
}

func (h holder) try(reporter string, rates ...float64) error {
	return h.Put(h.t.Context(), h.ring, &transition.LoadReport{Reporter: reporter, Rates: transition.PackRates(slices.All(rates))})
}

func (h holder) put(reporter string, rates ...float64) {
	require.NoError(h.t, h.try(reporter, rates...))
}

func (h holder) totals() map[string]float64 {
	reports, _, err := h.Get(h.t.Context(), h.ring)
	require.NoError(h.t, err)
	return transition.SumLoad(reports, h.ring.Settings().Partitions).Reporters
}

func (h holder) revision() int64 {
	revision, err := h.EtcdRevision(h.t.Context())
	require.NoError(h.t, err)
	return revision
}

func TestLoadIsSharedThroughEtcdWithoutFillingIt(t *testing.T) {
	t.Parallel()
	config := on(etcdtest.Lone(t))
	first, second := open(t, config), open(t, config)
	a, b := hold(t, first, time.Minute), hold(t, second, time.Minute)

	before := a.revision()
	a.put("x")
	b.put("y")
	assert.Equal(t, before, a.revision(), "an idle ring writes nothing")

	a.put("x", 100)
	b.put("y/1", 30, 20)
	assert.Equal(t, map[string]float64{"x": 100, "y/1": 50}, a.totals())
	b.put("x", 0, 70)
	a.put("y/1")
	for _, h := range []holder{a, b} {
		assert.Equal(t, map[string]float64{"x": 70, "y/1": 0}, h.totals(), "replaced through the other coordinator")
	}

	before = a.revision()
	for i := range 20 {
		[]holder{a, b}[i%2].put("x", 0, 70+float64(i%3)/4)
		a.put("y/1")
	}
	assert.Equal(t, before, a.revision(), "steady load writes nothing")

	a.LimitHistory(10_000)
	var err error
	for i := 0; err == nil; i++ {
		require.Less(t, i, 20)
		err = a.try("x", float64(1+i%2))
	}
	require.ErrorIs(t, err, refusal.Limit)
	assert.ErrorContains(t, err, "compact etcd")
	require.NoError(t, a.CompactEtcd(t.Context(), a.revision()))
	a.put("x", 9)
	assert.Equal(t, 9.0, b.totals()["x"])

	brief := hold(t, first, 300*time.Millisecond)
	brief.put("stops", 1)
	brief.put("goes on", 1)
	eventually(t, "a report to expire", func() bool {
		brief.put("goes on", 1)
		_, counts := b.totals()["stops"]
		return !counts
	})
	assert.Contains(t, b.totals(), "goes on")
}

func TestLoadOnAnEmbeddedEtcdIsBoundedAndOnlyInMemory(t *testing.T) {
	t.Parallel()
	s := open(t, ringstore.Config{DataDir: t.TempDir()})
	h := hold(t, s, time.Hour)
	before := h.revision()
	for i := range ringstore.MaxReporters {
		h.put(fmt.Sprint(i), 1)
	}
	assert.ErrorIs(t, h.try("one more", 1), refusal.Limit)
	h.put("0", 2)
	assert.Equal(t, before, h.revision())

	h = hold(t, s, time.Hour)
	large, taken := make(transition.Rates, 1<<20), 0
	for h.Put(t.Context(), h.ring, &transition.LoadReport{Reporter: fmt.Sprint(taken), Rates: large}) == nil {
		taken++
	}
	assert.Equal(t, 63, taken)

	h = hold(t, s, time.Millisecond)
	h.put("x", 1)
	eventually(t, "its memory to be freed", func() bool { h.Sweep(); return h.Bytes() == 0 })
	assert.Empty(t, h.totals())
}
