package coordinator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/transition"
)

// storeEpochs stores a ring whose epochs have these times.
func storeEpochs(t *testing.T, config ringstore.Config, name string, times []time.Time) {
	store, err := ringstore.Open(t.Context(), config)
	require.NoError(t, err)
	defer store.Close()
	r, err := ring.New(name, name, ringtest.Timed(0).Complete(), times[0])
	require.NoError(t, err)
	require.NoError(t, store.Create(t.Context(), r, ring.DefaultPace(), change.Entry{Epoch: 1, Time: r.Time()}))
	require.NoError(t, store.Lead(t.Context(), func(ctx context.Context, term ringstore.Leadership) {
		for _, at := range times[1:] {
			draft := r.Draft(at)
			r, err = r.Next(draft)
			require.NoError(t, err)
			step := &transition.Step{Ring: r, Delta: draft, Entry: change.Entry{Epoch: r.Epoch(), Time: r.Time()}}
			require.NoError(t, store.Commit(ctx, term, store.Snapshot(name), step))
		}
	}))
}

func TestOneEpochWithAWrongTimeHidesNoOther(t *testing.T) {
	t.Parallel()
	const epochs = 9
	start := time.Now().Add(-72 * time.Hour).Truncate(time.Second)
	trueTime := func(epoch uint64) time.Time { return start.Add(time.Duration(epoch) * time.Minute) }
	s := ringtest.Start(t)
	s.Stop()
	wrongEpochs := map[string]uint64{}
	for _, wrongBy := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		for _, wrong := range []uint64{2, 5, 8} {
			var times []time.Time
			for epoch := uint64(1); epoch <= epochs; epoch++ {
				times = append(times, trueTime(epoch))
			}
			times[wrong-1] = times[wrong-1].Add(wrongBy)
			name := fmt.Sprintf("epoch%d.by%d", wrong, int(wrongBy.Hours()))
			storeEpochs(t, s.Config.Store, name, times)
			wrongEpochs[name] = wrong
		}
	}
	s.Restart()
	check := func() {
		for name, wrong := range wrongEpochs {
			for epoch := uint64(1); epoch <= epochs; epoch++ {
				if epoch == wrong || epoch == wrong-1 {
					continue // nothing tells when the one ended and the other began
				}
				r, err := s.Admin.Snapshot(t.Context(), name, admin.When{Time: trueTime(epoch).Add(time.Second)})
				require.NoError(t, err)
				require.Equal(t, epoch, r.Epoch(), name)
			}
			history, err := s.Admin.Epochs(t.Context(), name, change.Filter{Since: trueTime(1), Limit: 100})
			require.NoError(t, err)
			require.EqualValues(t, 1, history.Epochs[len(history.Epochs)-1].Epoch, name)
		}
	}
	check()
	restore(t, s, backUp(t, s.Admin))
	check()
}
