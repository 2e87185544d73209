package memcache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func TestTheOverlapIsCountedOnTheCachesOwnClock(t *testing.T) {
	for _, wrongBy := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		began := time.Now()
		r, err := ring.New("cache", "uid", change.Settings{Handoff: ring.Timed}.Complete(), began.Add(wrongBy))
		require.NoError(t, err)
		v := emptyView().next(r, time.Second)
		require.False(t, v.phaseBegan.After(time.Now()), "an epoch from the future must not lengthen the overlap")

		enter := func(phase ring.Phase) {
			draft := v.Draft(time.Now().Add(wrongBy))
			draft.Phase = phase
			r, err := v.Next(draft)
			require.NoError(t, err)
			v = v.next(r, time.Second)
		}
		enter(ring.Cutover)
		require.WithinRange(t, v.phaseBegan, began, time.Now())
		cutover := v.phaseBegan
		enter(ring.Cutover)
		require.Equal(t, cutover, v.phaseBegan, "a new address does not restart the overlap")
	}
}
