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
	"github.com/ringward/ringward/ring/compose"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// world stands in for the coordinator and its store. It checks what must hold
// of every epoch as it commits it, in scripts and random histories alike.
type world struct {
	t       testing.TB
	state   *transition.State
	machine transition.Machine
	clock   transition.Clock
	epochs  map[uint64]*ring.Ring
	ended   map[uint64]change.Status
	lastID  uint64
	// lastLease is the id of the newest lease.
	lastLease int64
	// sinceBase is all the deltas from the earlier epoch base up to the present one, joined.
	base      *ring.Ring
	sinceBase *ring.Delta
	// patience is how far ahead of the clock a wake-up is still waited for.
	patience time.Duration
	// committed and stored are called with each step and each new change.
	committed func(*transition.Step)
	stored    func(transition.Change)
}

func newWorld(t testing.TB, settings ring.Settings) *world {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	r, err := ring.New("r", "uid", settings, now)
	require.NoError(t, err)
	return &world{
		t:         t,
		state:     transition.NewState(r),
		clock:     transition.Clock{Now: now, UninterruptedSince: now.Add(-time.Hour)},
		epochs:    map[uint64]*ring.Ring{1: r},
		ended:     map[uint64]change.Status{},
		patience:  300 * time.Millisecond,
		committed: func(*transition.Step) {},
		stored:    func(transition.Change) {},
	}
}

// edit replaces the state by an altered copy.
func (w *world) edit(alter func(*transition.State)) {
	next := *w.state
	next.Open = slices.Clone(next.Open)
	next.Leases = map[string]lease.Lease{}
	maps.Copy(next.Leases, w.state.Leases)
	alter(&next)
	w.state = &next
}

func (w *world) start(id string, claim lease.Claim) {
	w.lastLease++
	w.edit(func(s *transition.State) { s.Leases[id] = lease.Lease{ID: w.lastLease, Claim: s.CompleteClaim(claim)} })
}

func (w *world) stop(id string) { w.edit(func(s *transition.State) { delete(s.Leases, id) }) }

// report stores a report only if it matters, and says whether it did.
func (w *world) report(id string, report lease.Report) bool {
	l, held := w.state.Leases[id]
	merged, matters := w.state.MergeReport(id, l.Report, report)
	if !held || !matters {
		return false
	}
	l.Report = merged
	w.edit(func(s *transition.State) { s.Leases[id] = l })
	return true
}

// obey has a node carry out the present epoch's duties.
func (w *world) obey(id string) bool {
	report := lease.Report{Ack: w.state.Ring.Epoch()}
	if w.state.Ring.Phase() == ring.Transfer {
		report.Copied = report.Ack
	}
	return w.report(id, report)
}

func (w *world) abort(id uint64) {
	w.edit(func(s *transition.State) {
		for i := range s.Open {
			if s.Open[i].ID == id {
				s.Open[i].Abort = "operator"
			}
		}
	})
}

// spell validates a batch, and spells out a rollback.
func (w *world) spell(b change.Batch) (change.Batch, error) {
	if err := b.Validate(); err != nil || b.Rollback == 0 {
		return b, err
	}
	return w.state.Rollback(b, w.epochs[b.Rollback])
}

func (w *world) submit(b change.Batch, by string) (transition.Admission, error) {
	b, err := w.spell(b)
	if err != nil {
		return transition.Admission{}, err
	}
	verdict, err := w.state.Admit(b)
	if err == nil && !verdict.Batch.Empty() {
		for _, id := range verdict.Supersedes {
			w.abort(id)
		}
		w.lastID++
		c := transition.Change{Cause: change.Cause{ID: w.lastID, Summary: verdict.Batch.Summary(), By: by}, Batch: verdict.Batch, Asked: w.clock.Now}
		w.edit(func(s *transition.State) { s.Open = append(s.Open, c) })
		w.stored(c)
	}
	return verdict, err
}

// rest runs the machine until it has nothing to do within the given time.
func (w *world) rest(within time.Duration) {
	until := w.clock.Now.Add(within)
	for range 10_000 { // an overlap wakes the machine every second
		step, err := w.machine.Next(w.state, w.clock)
		require.NoError(w.t, err)
		if step != nil {
			w.commit(step)
			continue
		}
		if b := w.machine.Upkeep(w.state); b != nil {
			_, _ = w.submit(*b, transition.Coordinator) // a refused one is asked for again later
			continue
		}
		wake := w.machine.Wake()
		if wake.IsZero() || wake.After(until) {
			return
		}
		require.True(w.t, wake.After(w.clock.Now), "the machine asks to be woken in the past")
		w.clock.Now = wake
	}
	require.Fail(w.t, "the machine does not come to rest")
}

// wait lets time pass, in which the machine runs and the nodes do nothing.
func (w *world) wait(d time.Duration) {
	until := w.clock.Now.Add(d)
	w.rest(d)
	w.clock.Now = until
}

// finish has every node with a lease do its duties until nothing is left to do.
func (w *world) finish() {
	for range 200 {
		busy := false
		for _, id := range slices.Sorted(maps.Keys(w.state.Leases)) {
			busy = w.obey(id) || busy
		}
		before := w.state
		patience := w.patience
		if settings := w.state.Ring.Settings(); !settings.Leased() {
			patience += time.Duration(settings.Overlap)
		}
		w.rest(patience)
		if !busy && w.state == before {
			return
		}
	}
	require.Fail(w.t, "transitions follow each other for ever")
}

func (w *world) commit(step *transition.Step) {
	if step.Ring != nil {
		w.verifyDelta(w.state.Ring, step)
		w.verifyRanges(w.state.Ring, step.Ring)
		w.epochs[step.Ring.Epoch()] = step.Ring
	}
	for _, status := range step.Ended {
		require.NotContains(w.t, w.ended, status.ID, "a change ends once")
		w.ended[status.ID] = status
	}
	w.state = w.state.After(step)
	require.Equal(w.t, w.state.Active == nil, w.state.Ring.Phase() == ring.Stable)
	w.committed(step)
}

// verifyDelta checks that a step's delta, as a client receives it, leads to the step's epoch.
func (w *world) verifyDelta(before *ring.Ring, step *transition.Step) {
	data, err := json.Marshal(step.Delta)
	require.NoError(w.t, err)
	var sent ring.Delta
	require.NoError(w.t, json.Unmarshal(data, &sent))
	received, err := before.Apply(&sent)
	require.NoError(w.t, err)
	require.Equal(w.t, step.Ring.Checksum(), received.Checksum())

	// All the deltas since some earlier epoch, joined, lead here too.
	followsOn := w.base != nil && w.base.UID() == before.UID() && w.sinceBase.Epoch == before.Epoch()
	if !followsOn || before.Epoch()%11 == 0 {
		w.base = before
		w.sinceBase = &sent
	} else {
		w.sinceBase, err = compose.Deltas(w.sinceBase, &sent)
		require.NoError(w.t, err)
	}
	whole, err := compose.Deltas(w.base.Snapshot(), w.sinceBase)
	require.NoError(w.t, err)
	_, err = ring.Load(whole)
	require.NoError(w.t, err)
}

// verifyRanges checks that an epoch touches the ranges that move, and no others.
func (w *world) verifyRanges(before, after *ring.Ring) {
	balanced := before.Settings().Placement == ring.Balanced
	ranges := after.Ranges()
	for was, is := range ring.Zip(before.Ranges(), ranges) {
		inTransition := was.Moving || is.Moving
		mayChange := inTransition || len(was.Owners) == 0
		changed := !slices.Equal(was.Owners, is.Owners) || was.Version != is.Version && !w.mayBeAbsorbed(before, after, was.First)
		switch {
		case is.Version < was.Version:
			w.t.Fatalf("a version fell: %+v became %+v", was, is)
		case changed && !mayChange:
			w.t.Fatalf("a range that does not move was touched: %+v became %+v", was, is)
		case inTransition && before.Phase() != after.Phase() && is.Version != after.Epoch():
			w.t.Fatalf("a phase left a moving range untouched: %+v", is)
		}
	}
	if balanced || after.Phase() != ring.Stable {
		return
	}
	for i := 1; i < len(ranges); i++ {
		if slices.Equal(ranges[i-1].Owners, ranges[i].Owners) {
			w.t.Fatalf("a cut outlived its token: %+v and %+v", ranges[i-1], ranges[i])
		}
	}
}

// mayBeAbsorbed reports whether a range that does not move may take a new version: when a
// transition ends, if it becomes one with a range that moved. Unless a wave ends, a range of a
// balanced ring must also be small.
func (w *world) mayBeAbsorbed(before, after *ring.Ring, hash uint64) bool {
	if before.Settings().Placement != ring.Balanced {
		return true
	}
	endsAWave := w.state.Active != nil && w.state.Active.Wave != 0
	isSmall := before.RangeOf(hash).Fraction() <= 1.0/256
	if after.Phase() != ring.Stable || !endsAWave && !isSmall {
		return false
	}
	return slices.ContainsFunc(slices.Collect(before.Within(after.RangeOf(hash).Span)), func(rg ring.Range) bool { return rg.Moving })
}

// statuses returns the open changes as the API shows them.
func (w *world) statuses() []change.Status { return w.state.StatusesWith(w.state.Holdups()) }
