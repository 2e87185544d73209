package restore_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/restore"
)

// The times of the backup and of the restore, unless a test says otherwise.
var (
	taken   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	now     = taken.Add(time.Hour)
	clock   = uint64(now.UnixMilli())
	usually = restore.Conditions{Taken: taken, Now: now}
)

// fleet makes real states to restore. It runs the state machine over nodes that
// do their duties at once.
type fleet struct {
	t       *testing.T
	state   *transition.State
	machine transition.Machine
	clock   transition.Clock
	lastID  uint64
}

func newFleet(t *testing.T, handoff ring.Handoff, ids ...string) *fleet {
	settings := ring.Defaults()
	settings.Handoff = handoff
	settings.Partitions = 16
	began := taken.Add(-time.Hour)
	r, err := ring.New("a", "uid", settings, began)
	require.NoError(t, err)
	f := &fleet{t: t, state: transition.NewState(r), clock: transition.Clock{Now: began, UninterruptedSince: began.Add(-time.Hour)}}
	f.join(ids...)
	f.runUntil(ring.Stable)
	return f
}

// start gives a node a lease for a disk.
func (f *fleet) start(id, disk string) {
	next := *f.state
	next.Leases = map[string]lease.Lease{}
	maps.Copy(next.Leases, f.state.Leases)
	next.Leases[id] = lease.Lease{Claim: lease.Claim{Storage: disk}}
	f.state = &next
}

func (f *fleet) submit(b change.Batch) {
	f.lastID++
	next := *f.state
	next.Open = append(slices.Clone(next.Open), transition.Change{Cause: change.Cause{ID: f.lastID}, Batch: b})
	f.state = &next
}

func (f *fleet) join(ids ...string) {
	var b change.Batch
	for _, id := range ids {
		f.start(id, "disk-"+id)
		b.Join = append(b.Join, change.Member{ID: id, Fields: change.Fields{Addr: id}})
	}
	f.submit(b)
}

// runUntil returns the first ring in a phase. A stable one also has no open change.
func (f *fleet) runUntil(phase ring.Phase) *ring.Ring {
	f.t.Helper()
	for range 1000 {
		r := f.state.Ring
		if r.Phase() == phase && (phase != ring.Stable || len(f.state.Open) == 0) {
			return r
		}
		for id, l := range f.state.Leases {
			l.Report = lease.Report{Ack: r.Epoch(), Copied: r.Epoch()}
			f.state.Leases[id] = l
		}
		f.clock.Now = f.clock.Now.Add(time.Second)
		step, err := f.machine.Next(f.state, f.clock)
		require.NoError(f.t, err)
		if step != nil {
			f.state = f.state.After(step)
		}
	}
	require.FailNow(f.t, "the ring never reached the phase", "%s", phase)
	return nil
}

// backUp returns the ring as a backup has it, which is without leases.
func (f *fleet) backUp() restore.Saved {
	saved := restore.Saved{State: *f.state, LastChange: f.lastID}
	saved.Leases = nil
	return saved
}

// restoreOne restores a backup of one ring.
func restoreOne(t *testing.T, c restore.Conditions, saved restore.Saved, files ...*ring.Ring) restore.Result {
	t.Helper()
	sources, err := restore.Sources([]restore.Saved{saved}, files)
	require.NoError(t, err)
	require.Len(t, sources, 1)
	result, err := sources[0].Restore(c)
	require.NoError(t, err)
	return result
}

// backUpResult returns a backup taken just after a restore.
func backUpResult(result restore.Result) restore.Saved {
	return restore.Saved{State: *result.From.After(result.Step), LastChange: result.LastChange}
}

func requireSameOwners(t *testing.T, want, got *ring.Ring) {
	t.Helper()
	for a, b := range ring.Zip(want.Ranges(), got.Ranges()) {
		require.Equal(t, a.Owners, b.Owners)
	}
}

// endings returns how a step ends each change, by id.
func endings(step *transition.Step) map[uint64]change.State {
	states := map[uint64]change.State{}
	for _, status := range step.Ended {
		states[status.ID] = status.State
	}
	return states
}
