package transition_test

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// copying is a world whose nodes take time to copy.
type copying struct {
	*world
	// whole is how long a node needs to copy the whole hash space, and slower multiplies that for some.
	whole  time.Duration
	slower map[string]float64
	// hung nodes keep their leases and report nothing.
	hung map[string]bool
	// copied is the fraction of the hash space that each node has copied, in undone waves too.
	copied map[string]float64
	// thisPhase is the part of copied that belongs to the phase entered.
	thisPhase map[string]float64
	entered   uint64
	entries   []change.Entry
	// mostMoving is the largest fraction of the hash space that any wave has moved.
	mostMoving float64
	leases     int64
}

const tick = 250 * time.Millisecond

func newCopying(t testing.TB, settings string, whole time.Duration, members ...string) *copying {
	var asked change.Settings
	require.NoError(t, json.Unmarshal([]byte(settings), &asked))
	c := &copying{world: newWorld(t, asked.Complete()), whole: whole, slower: map[string]float64{}, hung: map[string]bool{}, copied: map[string]float64{}}
	c.patience = 0
	var first change.Batch
	for _, id := range members {
		c.boot(id)
		first.Join = append(first.Join, joining(id))
	}
	c.run(c.ask(first))
	c.wait(time.Second)
	c.committed = c.observe
	return c
}

func (c *copying) observe(step *transition.Step) {
	// A new leader reads the head from etcd.
	stored, err := json.Marshal(step.Head)
	require.NoError(c.t, err)
	var head transition.Head
	require.NoError(c.t, json.Unmarshal(stored, &head))
	c.edit(func(s *transition.State) { s.Head = head })
	if step.Ring == nil {
		return
	}
	c.entries = append(c.entries, step.Entry)
	if testing.Verbose() && step.Entry.Phase == ring.Stable {
		c.t.Logf("epoch %d, wave %d of %s, moved %.3f %s", step.Entry.Epoch, step.Entry.Wave, step.Entry.Summary, step.Entry.Moved, step.Entry.Aborted)
	}
	moving := 0.0
	for rg := range step.Ring.All() {
		if rg.Moving {
			moving += rg.Fraction()
		}
	}
	c.mostMoving = max(c.mostMoving, moving)
	for _, n := range step.Ring.Nodes() {
		require.False(c.t, step.Ring.Phase() == ring.Stable && n.State == ring.Joining, "a released node takes a joining member to hold nothing")
	}
}

func (c *copying) boot(id string) {
	if !c.state.Ring.Settings().Leased() {
		return
	}
	c.leases++
	c.edit(func(s *transition.State) { s.Leases[id] = lease.Lease{ID: c.leases, Claim: lease.Claim{Storage: id}} })
}

func (c *copying) ask(b change.Batch) (id uint64) {
	c.t.Helper()
	verdict, err := c.submit(b, "operator")
	require.NoError(c.t, err)
	require.False(c.t, verdict.Batch.Empty())
	return c.lastID
}

func (c *copying) askFor(batch string) (id uint64) { return c.ask(c.batchOf(batch)) }

// join starts a node and asks for it to join.
func (c *copying) join(id string) uint64 {
	c.boot(id)
	return c.ask(change.Batch{Join: []change.Member{joining(id)}})
}

// step lets one tick pass. Everything but copying takes no time.
func (c *copying) step() {
	c.wait(tick)
	c.work(tick)
	for before := uint64(0); before != c.state.Ring.Epoch(); {
		before = c.state.Ring.Epoch()
		c.rest(0)
		c.work(0)
		c.rest(0)
	}
}

func (c *copying) work(lasted time.Duration) {
	if c.state.Active != nil && c.state.Active.Entered != c.entered {
		c.entered, c.thisPhase = c.state.Active.Entered, map[string]float64{}
	}
	epoch := c.state.Ring.Epoch()
	for _, id := range slices.Sorted(maps.Keys(c.state.Leases)) {
		if c.hung[id] {
			continue
		}
		report := lease.Report{Ack: epoch}
		toCopy := 0.0
		for _, duty := range c.state.Index.Duties(id, c.state.Leases[id].Claim).Copy {
			toCopy += duty.Fraction()
		}
		if toCopy > 0 {
			more := toCopy - c.thisPhase[id]
			if c.whole > 0 {
				more = min(more, lasted.Seconds()/c.whole.Seconds()/max(c.slower[id], 1))
			}
			c.thisPhase[id] += more
			c.copied[id] += more
			report.Progress = uint64(c.thisPhase[id] * 1e12)
			report.Bytes = report.Progress
			if c.thisPhase[id] >= toCopy*(1-1e-12) {
				report.Copied = epoch
			}
		}
		c.report(id, report)
	}
}

// until lets time pass until something holds, and returns how long that took.
func (c *copying) until(holds func() bool) time.Duration {
	c.t.Helper()
	began := c.clock.Now
	for !holds() {
		require.Less(c.t, c.clock.Now.Sub(began), 30*time.Minute, "%+v", c.state.Open)
		c.step()
	}
	return c.clock.Now.Sub(began)
}

func (c *copying) pass(d time.Duration) {
	end := c.clock.Now.Add(d)
	c.until(func() bool { return !c.clock.Now.Before(end) })
}

func (c *copying) hasEnded(id uint64) func() bool {
	return func() bool { return c.ended[id].ID != 0 }
}

// run sees a change done, and returns how long that took.
func (c *copying) run(id uint64) time.Duration {
	c.t.Helper()
	took := c.until(c.hasEnded(id))
	require.Equal(c.t, change.Done, c.ended[id].State, c.ended[id].Error)
	return took
}

// runTo lets a change finish that part of its waves.
func (c *copying) runTo(id uint64, part float64) {
	c.t.Helper()
	c.until(func() bool {
		require.NotContains(c.t, c.ended, id)
		begun := c.state.BegunOf(id)
		return begun != nil && begun.Finished >= part*begun.Planned
	})
}

func (c *copying) share(id string) float64 { return c.state.Ring.Share(id) }

func (c *copying) status(id uint64) change.Status {
	statuses := c.statuses()
	require.Zero(c.t, c.ended[id])
	return statuses[slices.IndexFunc(statuses, func(s change.Status) bool { return s.ID == id })]
}

// rows returns what history shows without its phases.
func (c *copying) rows() []change.Entry {
	return slices.DeleteFunc(slices.Clone(c.entries), func(e change.Entry) bool { return e.Midway() })
}

func (c *copying) requireOwnersOf(want *ring.Ring) {
	c.t.Helper()
	moves, _ := ring.Diff(want.Ranges(), c.state.Ring.Ranges())
	require.Empty(c.t, moves)
	require.Equal(c.t, want.Nodes(), c.state.Ring.Nodes())
	require.Equal(c.t, want.Settings(), c.state.Ring.Settings())
}

// requireAtRest checks that the head keeps nothing of changes that have ended.
func (c *copying) requireAtRest() {
	c.t.Helper()
	require.Empty(c.t, c.state.Open)
	require.Empty(c.t, c.state.Begun)
	require.Empty(c.t, c.state.Before)
	require.Empty(c.t, c.state.LeftOut)
	require.Nil(c.t, c.state.Target)
}

// hangInCutover has a node hang from the next cutover on.
func (c *copying) hangInCutover(id string) {
	c.committed = func(step *transition.Step) {
		c.observe(step)
		if step.Entry.Phase == ring.Cutover {
			c.hung[id], c.committed = true, c.observe
		}
	}
}
