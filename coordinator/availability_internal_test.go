package coordinator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
)

func emptyEpoch(t *testing.T, epoch uint64, made time.Time) *ring.Ring {
	r, err := ring.Build(&ring.Delta{
		Name: "r", UID: "u", Epoch: epoch, Time: made, Phase: ring.Stable, Settings: new(ring.Defaults()),
		Ranges: ring.Ranges{{Span: ring.Everything, Version: 1}},
	})
	require.NoError(t, err)
	return r
}

func TestEachEpochIsDueAWhileAfterItCame(t *testing.T) {
	now := time.Now()
	var a arrivals
	assert.EqualValues(t, 5, a.due(emptyEpoch(t, 5, now.Add(-time.Hour)), now), "the first one seen may be old")

	// The leader's wall clock is an hour ahead, and then an hour behind.
	assert.EqualValues(t, 5, a.due(emptyEpoch(t, 6, now.Add(time.Hour)), now))
	seventh := emptyEpoch(t, 7, now.Add(-time.Hour))
	assert.EqualValues(t, 5, a.due(seventh, now.Add(timeToReachEpoch/2)))
	assert.EqualValues(t, 6, a.due(seventh, now.Add(timeToReachEpoch)), "a new epoch does not put the last one off")
	assert.EqualValues(t, 7, a.due(seventh, now.Add(2*timeToReachEpoch)))
}

func TestAReportIsWorkedOutOnceForTheSameFacts(t *testing.T) {
	state := transition.NewState(emptyEpoch(t, 1, time.Now()))
	var cache reportCache
	first := cache.of(state, 1)
	later := *state
	assert.Same(t, &first.Problems[0], &cache.of(&later, 1).Problems[0])

	next := transition.NewState(emptyEpoch(t, 2, time.Now()))
	cache.forgetOthersThan(next.Ring)
	assert.Nil(t, cache.last.Load())
	assert.NotSame(t, &first.Problems[0], &cache.of(next, 1).Problems[0])
}
