package restore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/restore"
)

var movingPhases = []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover}

func TestNumbersGoOnAboveAllThatMayHaveBeenUsed(t *testing.T) {
	const year, hour = 365 * 24 * 3_600_000, 3_600_000
	saved := newFleet(t, ring.Timed, "n1").backUp()
	// ahead is what a restore under a clock that is a year fast has left.
	ahead := restoreOne(t, restore.Conditions{Taken: taken, Now: now.Add(year * time.Millisecond)}, saved)
	recent := restoreOne(t, restore.Conditions{Taken: taken, Now: now.Add(-time.Minute)}, saved)
	manyChanges := saved
	manyChanges.LastChange = clock + year

	for name, c := range map[string]struct {
		saved   restore.Saved
		files   []*ring.Ring
		highest uint64
		want    uint64
	}{
		"from the clock":                        {saved: saved, want: clock},
		"above the store that is replaced":      {saved: saved, highest: clock + 5, want: clock + 6},
		"a backup ahead of the clock":           {saved: backUpResult(ahead), want: clock + year + hour},
		"a change id ahead of the clock":        {saved: manyChanges, want: clock + year + hour},
		"a ring file ahead of the clock":        {saved: saved, files: []*ring.Ring{ahead.Step.Ring}, want: clock + year + hour},
		"a ring file just behind gains no lead": {saved: saved, files: []*ring.Ring{recent.Step.Ring}, want: clock},
	} {
		t.Run(name, func(t *testing.T) {
			result := restoreOne(t, restore.Conditions{Taken: taken, Now: now, Highest: c.highest}, c.saved, c.files...)
			require.Equal(t, c.want, result.Step.Ring.Epoch())
			require.Equal(t, c.want, result.LastChange)
			for rg := range result.Step.Ring.All() {
				require.Equal(t, c.want, rg.Version)
			}
		})
	}
}

func TestAClockThatIsBehindIsRefused(t *testing.T) {
	require.NoError(t, restore.CheckClock("the backup was taken", now.Add(time.Minute), now))
	require.ErrorContains(t, restore.CheckClock("the backup was taken", now.Add(61*time.Second), now), "set the clock")
}

func TestATransitionGoesBackBeforeCutoverAndForwardFromThere(t *testing.T) {
	for _, phase := range movingPhases {
		t.Run(string(phase), func(t *testing.T) {
			f := newFleet(t, ring.Shared, "n1")
			want, wantState := f.state.Ring, change.Aborted
			f.join("n2")
			join := f.lastID
			f.runUntil(phase)
			saved := f.backUp()
			if phase == ring.Cutover {
				want, wantState = f.runUntil(ring.Stable), change.Done
			}

			step := restoreOne(t, usually, saved).Step
			require.Equal(t, ring.Stable, step.Ring.Phase())
			require.Nil(t, step.Head.Active)
			require.Equal(t, want.Nodes(), step.Ring.Nodes())
			requireSameOwners(t, want, step.Ring)
			require.Equal(t, map[uint64]change.State{join: wantState}, endings(step))
			require.Equal(t, step.Ring.Epoch(), step.Ended[0].Epoch)
			require.Equal(t, saved.Ring.Epoch(), step.Ring.Held())
		})
	}
}

// A ring file has no record of the changes, so the transition is read from its ranges.
func TestARingFileSettlesAsABackupOfTheSameEpochDoes(t *testing.T) {
	for name, begin := range map[string]func(*fleet){
		"join":          func(f *fleet) { f.join("n5", "n6") },
		"leave":         func(f *fleet) { f.submit(change.Batch{Leave: []string{"n2"}}) },
		"more replicas": func(f *fleet) { f.submit(change.Batch{Replicas: 4}) },
		"rebuild": func(f *fleet) {
			f.start("n2", "another disk")
			f.submit(change.Batch{Replace: []change.Replacement{{Old: "n2", New: change.Member{ID: "n2"}}}})
		},
	} {
		for _, phase := range movingPhases {
			t.Run(name+" in "+string(phase), func(t *testing.T) {
				f := newFleet(t, ring.Shared, "n1", "n2", "n3", "n4")
				f.submit(change.Batch{Replicas: 3})
				f.runUntil(ring.Stable)
				early := f.backUp()
				begin(f)
				file := f.runUntil(phase)

				want, got := restoreOne(t, usually, f.backUp()).Step, restoreOne(t, usually, early, file).Step
				require.Equal(t, want.Ring.Settings(), got.Ring.Settings())
				require.Equal(t, want.Ring.Nodes(), got.Ring.Nodes())
				requireSameOwners(t, want.Ring, got.Ring)
				require.Equal(t, want.Departed, got.Departed)
				require.Equal(t, want.Entry.Aborted, got.Entry.Aborted)
				require.Equal(t, file.Epoch(), got.Ring.Held())
				require.Empty(t, got.Ended, "the backup knew of no change")
			})
		}
	}
}

func TestPendingChangesGoOnUnlessTheyMayBeOutdated(t *testing.T) {
	f := newFleet(t, ring.Shared, "n1")
	f.join("n2")
	f.submit(change.Batch{Resume: true})
	join, resume := f.lastID-1, f.lastID
	saved := f.backUp()
	require.Equal(t, map[uint64]change.State{resume: change.Aborted}, endings(restoreOne(t, usually, saved).Step))

	file := f.runUntil(ring.Stable)
	require.Equal(t, map[uint64]change.State{join: change.Aborted, resume: change.Aborted}, endings(restoreOne(t, usually, saved, file).Step))
}

func TestAMemberThatARingFileLacksHasDeparted(t *testing.T) {
	f := newFleet(t, ring.Shared, "n1", "n2")
	saved := f.backUp()
	f.submit(change.Batch{Leave: []string{"n2"}})
	step := restoreOne(t, usually, saved, f.runUntil(ring.Stable)).Step
	require.Equal(t, 1, step.Ring.NumNodes())
	require.Equal(t, []transition.Departure{{ID: "n2", Storage: "disk-n2", Removed: true}}, step.Departed)
}

func TestOnlyARingWithLeasesIsHeld(t *testing.T) {
	require.Zero(t, restoreOne(t, usually, newFleet(t, ring.Timed, "n1").backUp()).Step.Ring.Held())

	saved := newFleet(t, ring.Shared, "n1").backUp()
	first := restoreOne(t, usually, saved)
	require.Equal(t, saved.Ring.Epoch(), first.Step.Ring.Held())
	second := restoreOne(t, usually, backUpResult(first))
	require.Equal(t, saved.Ring.Epoch(), second.Step.Ring.Held(), "a backup of a held ring knows no more than the first")
}

func TestOnlyAnExclusiveRingTakesTheLongestLeaseAsItsTTL(t *testing.T) {
	const long = ring.Duration(time.Hour)
	for handoff, want := range map[ring.Handoff]ring.Duration{ring.Exclusive: long, ring.Shared: ring.Defaults().LeaseTTL} {
		saved := newFleet(t, handoff, "n1").backUp()
		saved.LongestLease = long
		require.Equal(t, want, restoreOne(t, usually, saved).Step.Ring.Settings().LeaseTTL, handoff)
	}
}

// With three replicas a write needs two owners, which the ranges of later waves do not have.
func TestARingFileFromAnEarlyWaveDoesNotRaiseReplicas(t *testing.T) {
	f := newFleet(t, ring.Shared, "n1", "n2", "n3")
	f.submit(change.Batch{Replicas: 1})
	f.runUntil(ring.Stable)
	early := f.backUp()
	pace := ring.DefaultPace()
	pace.MaxMoving = 0.25
	f.state.Paced.Set = &pace
	f.submit(change.Batch{Replicas: 3})

	restored := restoreOne(t, usually, early, f.runUntil(ring.Cutover)).Step.Ring
	require.Equal(t, 1, restored.Settings().Replicas)
}
