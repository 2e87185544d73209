package transition_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

func checked(id string, up bool) change.Batch {
	b := marked(id, up)
	b.Check = true
	return b
}

func onEachTimedRing(t *testing.T, test func(t *testing.T, w *world)) {
	for _, placement := range []ring.Placement{ring.Balanced, ring.Nginx, ring.Ketama} {
		t.Run(string(placement), func(t *testing.T) { test(t, slowTimedRing(t, placement)) })
	}
}

func (w *world) requireRefused(b change.Batch, why string) {
	w.t.Helper()
	_, err := w.submit(b, "operator")
	require.ErrorContains(w.t, err, why)
}

func TestChecksTogetherLeaveAtMostHalfDown(t *testing.T) {
	onEachTimedRing(t, func(_ *testing.T, w *world) {
		w.carryOut(marked("a", false))
		w.mustSubmit(checked("b", false)) // still open, and it counts
		w.requireRefused(checked("c", false), "3 of 4 members would be down")
		w.finish()
		w.carryOut(marked("c", false)) // an operator may
		w.carryOut(checked("b", true))
	})
}

func TestACheckBringsUpOnlyWhatACheckMarkedDown(t *testing.T) {
	const staysDown = "not marked down by a health check"
	onEachTimedRing(t, func(_ *testing.T, w *world) {
		w.carryOut(marked("a", false))
		w.mustSubmit(checked("a", false))
		w.requireRefused(checked("a", true), staysDown)
		w.carryOut(marked("a", true))

		w.carryOut(checked("a", false))
		w.carryOut(checked("a", true))

		// The node dies, and an operator then takes it out to mend it.
		w.carryOut(checked("a", false))
		w.mustSubmit(marked("a", false))
		w.requireRefused(checked("a", true), staysDown)
		w.finish()
		w.requireRefused(checked("a", true), staysDown)
	})
}

func TestACheckOnlyMarks(t *testing.T) {
	b := checked("a", false)
	b.Leave = []string{"b"}
	assert.ErrorContains(t, b.Validate(), "check goes only with")
	b = checked("a", false)
	b.Update[0].Addr = "a.test:81"
	assert.ErrorContains(t, b.Validate(), "check goes only with")
}

func TestADownServerOfAKetamaRingGivesUpItsKeysAtOnce(t *testing.T) {
	w := slowTimedRing(t, ring.Ketama)
	export := func() (string, error) {
		text, err := adopt.Export(w.state.Ring, adopt.Twemproxy, adopt.ExportOptions{Protocol: adopt.MemcachedProtocol})
		return string(text), err
	}
	w.committed = func(*transition.Step) {
		if _, err := export(); !errors.Is(err, adopt.ErrMoving) {
			require.NoError(t, err)
		}
	}
	before := w.state.Ring

	w.mustSubmit(checked("a", false))
	w.wait(longestBatching)
	w.requireNoKeyGoesTo("a")
	config, err := export()
	require.NoError(t, err)
	assert.NotContains(t, config, "a.test")

	w.carryOut(checked("a", true))
	moves, _ := ring.DiffReaders(before, w.state.Ring)
	assert.Empty(t, moves, "the server has the same keys as before")

	// It does not wait for the overlap of a join, either.
	w.mustSubmit(change.Batch{Join: []change.Member{server("e")}})
	w.wait(longOverlap / 2)
	w.mustSubmit(checked("b", false))
	w.wait(longestBatching)
	w.requireNoKeyGoesTo("b")
	w.finish()
	w.requireNoKeyGoesTo("b")
	assert.Positive(t, w.state.Ring.Share("e"))
}
