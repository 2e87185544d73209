package load_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator/load"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/balance"
)

func TestMain(m *testing.M) { etcdtest.Main(m) }

func openStore(t *testing.T, config ringstore.Config) *ringstore.Store {
	store, err := ringstore.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

// ringLedger is one coordinator's ledger, used for one ring.
type ringLedger struct {
	*load.Ledger
	t     *testing.T
	store *ringstore.Store
	ring  *ring.Ring
}

func newRingLedger(t *testing.T, store *ringstore.Store, period time.Duration) ringLedger {
	r, err := ring.New("r", "uid", ring.Defaults(), time.Now())
	require.NoError(t, err)
	return ringLedger{Ledger: load.NewLedger(store, period), t: t, store: store, ring: r}
}

// tryPut reports the rates of the first partitions.
func (l ringLedger) tryPut(reporter string, rates ...float64) error {
	return l.Put(l.t.Context(), l.ring, &balance.Report{Reporter: reporter, Rates: transition.PackRates(slices.All(rates))})
}

func (l ringLedger) put(reporter string, rates ...float64) {
	l.t.Helper()
	require.NoError(l.t, l.tryPut(reporter, rates...))
}

// totals returns each reporter's load.
func (l ringLedger) totals() map[string]float64 {
	reports, _, err := l.Get(l.t.Context(), l.ring)
	require.NoError(l.t, err)
	return balance.Sum(reports, l.ring.Settings().Partitions).Reporters
}

// etcdRevision rises with every write to etcd.
func (l ringLedger) etcdRevision() int64 {
	listing, err := l.store.ListLoad(l.t.Context(), l.ring.UID())
	require.NoError(l.t, err)
	return listing.Revision
}

func TestLoadIsSharedThroughEtcdWithoutFillingIt(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t)
	config := ringstore.Config{Endpoints: []string{etcd.URL}}
	a := newRingLedger(t, openStore(t, config), time.Minute)
	b := newRingLedger(t, openStore(t, config), time.Minute)

	before := a.etcdRevision()
	a.put("x")
	b.put("y")
	assert.Equal(t, before, a.etcdRevision(), "an idle ring writes nothing")

	a.put("x", 100)
	b.put("y/1", 30, 20)
	assert.Equal(t, map[string]float64{"x": 100, "y/1": 50}, a.totals())
	b.put("x", 0, 70)
	a.put("y/1")
	both := []ringLedger{a, b}
	for _, l := range both {
		assert.Equal(t, map[string]float64{"x": 70, "y/1": 0}, l.totals(), "replaced through the other coordinator")
	}

	before = a.etcdRevision()
	for i := range 20 {
		both[i%2].put("x", 0, 70+float64(i%3)/4)
		a.put("y/1")
	}
	assert.Equal(t, before, a.etcdRevision(), "steady load writes nothing")

	// Load that keeps changing is written until its room in etcd's history is used up.
	a.LimitHistory(10_000)
	var err error
	for i := 0; err == nil; i++ {
		require.Less(t, i, 20)
		err = a.tryPut("x", float64(1+i%2))
	}
	require.ErrorIs(t, err, refusal.Limit)
	assert.ErrorContains(t, err, "compact etcd")
	_, err = etcd.Client().Compact(t.Context(), a.etcdRevision())
	require.NoError(t, err)
	a.put("x", 9)
	assert.Equal(t, 9.0, b.totals()["x"])

	brief := newRingLedger(t, a.store, 300*time.Millisecond)
	brief.put("stops", 1)
	brief.put("goes on", 1)
	ringtest.Eventually(t, "a report to expire", func() bool {
		brief.put("goes on", 1)
		_, counts := b.totals()["stops"]
		return !counts
	})
	assert.Contains(t, b.totals(), "goes on")
}

func TestLoadOfTheOnlyWriterIsBoundedAndOnlyInMemory(t *testing.T) {
	t.Parallel()
	store := openStore(t, ringstore.Config{DataDir: t.TempDir()})

	t.Run("reporters are limited", func(t *testing.T) {
		l := newRingLedger(t, store, time.Hour)
		before := l.etcdRevision()
		for i := range load.MaxReporters {
			l.put(fmt.Sprint(i), 1)
		}
		assert.ErrorIs(t, l.tryPut("one more", 1), refusal.Limit)
		l.put("0", 2)
		assert.Equal(t, before, l.etcdRevision())
	})

	t.Run("bytes are limited", func(t *testing.T) {
		l := newRingLedger(t, store, time.Hour)
		mebibyte := make(transition.Rates, 1<<20)
		taken := 0
		for l.Put(t.Context(), l.ring, &balance.Report{Reporter: fmt.Sprint(taken), Rates: mebibyte}) == nil {
			taken++
		}
		assert.Equal(t, 63, taken)
	})

	t.Run("expired reports are freed", func(t *testing.T) {
		l := newRingLedger(t, store, time.Millisecond)
		l.put("x", 1)
		ringtest.Eventually(t, "its memory to be freed", func() bool {
			l.Sweep()
			return l.Bytes() == 0
		})
		assert.Empty(t, l.totals())
	})
}
