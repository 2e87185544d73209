package node_test

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// moveInWavesOf has each wave move that many of the ring's 64 partitions.
func (f *fleet) moveInWavesOf(partitions float64) {
	f.run(change.Batch{Settings: &change.Tuning{Pacing: change.Pacing{MaxMoving: new(partitions / 64)}}})
}

// holdExportsAt keeps the sources' copies from starting once something holds, until the result is called.
func (f *fleet) holdExportsAt(sources []*member, holds func(*ring.Ring) bool) (reached <-chan struct{}, goOn func()) {
	hold := newBlockage(f.t)
	for _, source := range sources {
		source.beforeExport(func(ctx context.Context, _ io.Writer) error {
			if holds(source.Client().Ring()) {
				hold.reach()
				select {
				case <-hold.over:
				case <-ctx.Done():
				}
			}
			return ctx.Err()
		})
	}
	return hold.reached, hold.end
}

// openChange returns the id of the open change with a summary.
func (f *fleet) openChange(summary string) (id uint64) {
	ringtest.Eventually(f.t, summary, func() bool {
		open, _ := f.Admin.Changes(f.ctx, name, 0)
		for _, c := range open {
			if c.Summary == summary && !c.State.Ended() {
				id = c.ID
			}
		}
		return id != 0
	})
	return id
}

func (f *fleet) untilEnded(id uint64) (status change.Status) {
	ringtest.Eventually(f.t, "the change to end", func() bool {
		status, _ = f.Admin.Change(f.ctx, name, id, 0)
		return status.ID == id && status.State.Ended()
	})
	return status
}

// partitionsAnnounced counts the partitions of all waves that concerned a node, undone ones included.
func (f *fleet) partitionsAnnounced(id string) (count float64) {
	history, err := f.Admin.Epochs(f.ctx, name, change.Filter{Node: id, Limit: 1000})
	require.NoError(f.t, err)
	for _, entry := range history.Epochs {
		if entry.Phase == ring.Announce && entry.Began == entry.Epoch {
			count += 64 * entry.Moved
		}
	}
	return count
}

func TestAJoinerThatRestartsNearTheEndCopiesOneWaveAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(1)))
	sources := f.joinSources("a")
	f.moveInWavesOf(3)
	reached, goOn := f.holdExportsAt(sources, func(r *ring.Ring) bool { return r.Share("b") > 0.9/2 })
	b := f.startReady(f.config("b"))
	join := f.openChange("join b")
	<-reached
	f.requireFilled()

	b.kill()
	require.Equal(t, "b", f.untilWaitingOn("goes on when it is back").Node)
	goOn()
	f.startReady(b.config)
	require.Equal(t, change.Done, f.untilEnded(join).State)
	require.Equal(t, 0.5, f.latest().Share("b"))
	require.LessOrEqual(t, f.partitionsAnnounced("b"), 32.0+3)
	f.requireFilled()

	history, err := f.Admin.Epochs(f.ctx, name, change.Filter{Node: "b", Settled: true, Limit: 100})
	require.NoError(t, err)
	var rows []string
	for _, entry := range history.Epochs {
		rows = append(rows, entry.Summary)
	}
	require.Equal(t, []string{"join b", "b up", "b down"}, slices.DeleteFunc(rows, func(row string) bool { return row == "update b (addr)" }))
}

func TestWhenOneOfTwoJoinersDiesTheOtherKeepsItsCopies(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(3)))
	sources := f.joinSources("a", "b", "c")
	f.moveInWavesOf(16)
	reached, goOn := f.holdExportsAt(sources, func(r *ring.Ring) bool { return r.Share("d") > 0 && r.Share("e") > 0 })
	f.run(change.Pausing(true))
	d, e := f.start(f.config("d")), f.start(f.config("e"))
	joinOfD := f.openChange("join d")
	f.openChange("join e")
	f.run(change.Pausing(false))
	<-reached
	before := f.latest()

	e.kill()
	goOn()
	require.Equal(t, change.Done, f.untilEnded(joinOfD).State)
	for was, is := range ring.Zip(before.Ranges(), f.latest().Ranges()) {
		if slices.Contains(was.Owners, "d") {
			require.Contains(t, is.Owners, "d")
		}
	}
	require.Equal(t, "e", f.untilWaitingOn("goes on when it is back").Node)
	f.requireHasItsKeys("d", d.store, sources)
	f.requireFilled()
}

func TestAnAbortAfterSeveralWavesFailsNoRequest(t *testing.T) {
	t.Parallel()
	for _, settings := range []change.Settings{shared(1), exclusive()} {
		f := newFleet(t, settings)
		sources := f.joinSources("a", "b")
		f.moveInWavesOf(4)
		before := f.latest()
		reached, _ := f.holdExportsAt(sources, func(r *ring.Ring) bool { return r.Share("c") >= 12.0/64 })
		stop := f.traffic()
		f.start(f.config("c"))
		join := f.openChange("join c")
		<-reached
		_, err := f.Admin.Abort(f.ctx, name, join)
		require.NoError(t, err)
		require.Equal(t, change.Aborted, f.untilEnded(join).State)
		stop()
		moves, _ := ring.Diff(before.Ranges(), f.latest().Ranges())
		require.Empty(t, moves)
		require.Equal(t, before.Nodes(), f.latest().Nodes())
		f.requireFilled()
	}
}

func TestAReleaseThatBlocksInCutoverIsNamedAndLetsOtherChangesRun(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	release := newBlockage(t)
	var blocks atomic.Bool
	config := f.config("a")
	config.Release = func([]node.Ownership) {
		if blocks.Load() {
			release.wait()
		}
	}
	f.startReady(config)
	f.joinSources("b", "c")
	ofA := f.latest().Share("a")

	blocks.Store(true)
	f.start(f.config("d"))
	join := f.openChange("join d")
	require.Equal(t, "a", f.untilWaitingOn("has not acknowledged cutover").Node)
	f.run(change.Batch{Leave: []string{"b"}})
	require.Equal(t, ofA, f.latest().Share("a"), "nobody takes over before Release has returned")

	release.end()
	require.Equal(t, change.Done, f.untilEnded(join).State)
	f.requireFilled()
}
