package transition_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

var waveBegan = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func seconds(n float64) ring.Duration { return ring.Duration(n * float64(time.Second)) }

func intoWave(n float64) time.Time { return waveBegan.Add(time.Duration(seconds(n))) }

// secondOfFourWaves is a change whose first wave copied 1,000 bytes in 10 s.
func secondOfFourWaves(t *testing.T, handoff ring.Handoff, phase ring.Phase) *transition.State {
	settings := ring.Defaults()
	settings.Handoff = handoff
	epoch := &ring.Delta{Name: "r", UID: "uid", Epoch: 9, Phase: phase, Settings: &settings, Ranges: ring.Ranges{
		{Span: ring.Everything, Version: 9, Owners: []string{"a"}, Next: []string{"b"}, Moving: true},
	}}
	for _, id := range []string{"a", "b"} {
		epoch.Nodes = append(epoch.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active, Up: true})
	}
	r, err := ring.Build(epoch)
	require.NoError(t, err)
	s := transition.NewState(r)
	s.Active = &transition.Transition{Changes: []uint64{1}, Entered: 9, Since: waveBegan, Moved: 0.125}
	s.Begun = []transition.Begun{{
		Change: 1, Since: intoWave(-10), WaveEnded: waveBegan,
		Waves: 1, Planned: 0.5, Finished: 0.125, Bytes: 1000, Took: change.Took{Transfer: seconds(10)},
	}}
	return s
}

// progressAt returns the figures without their words.
func progressAt(s *transition.State, second float64, waits ...change.Wait) change.Progress {
	p := *s.WithProgress([]change.Status{{Cause: change.Cause{ID: 1}, WaitingOn: waits}}, intoWave(second))[0].Progress
	p.Text = ""
	return p
}

func TestProgressOfACopy(t *testing.T) {
	s := secondOfFourWaves(t, ring.Shared, ring.Transfer)
	assert.Equal(t, change.Progress{Done: 0.25, Bytes: 1000, Rate: 100, Left: seconds(30)}, progressAt(s, 1), "before any report")

	s.Leases = map[string]lease.Lease{
		"a": {Report: lease.Report{Ack: 5, Bytes: 7777}}, // of an earlier wave
		"b": {Report: lease.Report{Ack: 9, Bytes: 500, Advanced: intoWave(2).UnixMilli()}},
	}
	assert.Equal(t, change.Progress{Done: 0.375, Bytes: 1500, Rate: 250, Left: seconds(10)}, progressAt(s, 3))
	assert.Equal(t, change.Progress{Done: 0.375, Bytes: 1500, Idle: seconds(58)}, progressAt(s, 60))

	s.Leases["b"] = lease.Lease{Report: lease.Report{Ack: 9, Bytes: 9000, Advanced: intoWave(9).UnixMilli()}}
	assert.Equal(t, 0.5, progressAt(s, 9).Done, "a wave with more data than expected counts as no more than itself")
	assert.Equal(t, seconds(10), progressAt(s, 9).Left, "and the rest is taken to have more too")

	s.Leases = nil
	s.Begun[0].Took.Cutover = seconds(2)
	assert.Equal(t, seconds(30+2*2), progressAt(s, 1).Left, "each wave to come has its other phases too")

	s.Active = nil
	assert.Equal(t, change.Progress{Done: 0.25, Bytes: 1000}, progressAt(s, 1, change.Wait{Why: "paused"}))
	assert.Nil(t, s.WithProgress([]change.Status{{Cause: change.Cause{ID: 2}}}, waveBegan)[0].Progress, "it has had no wave")
}

func TestProgressOfNodesThatCountNoBytes(t *testing.T) {
	s := secondOfFourWaves(t, ring.Shared, ring.Transfer)
	s.Begun[0].Bytes = 0
	assert.Equal(t, change.Progress{Done: 0.25, Left: seconds(30)}, progressAt(s, 1))
}

func TestProgressOfATimedRingGoesByItsOverlaps(t *testing.T) {
	s := secondOfFourWaves(t, ring.Timed, ring.Cutover)
	s.Begun[0].Bytes = 0
	assert.Equal(t, change.Progress{Done: 0.4375, Left: seconds(15 + 2*60)}, progressAt(s, 15))
}

func TestOnlyHigherCountsAreAnAdvance(t *testing.T) {
	s := secondOfFourWaves(t, ring.Shared, ring.Transfer)
	stored := lease.Report{Ack: 9, Progress: 5, Advanced: 1}
	_, matters := s.MergeReport("b", stored, lease.Report{Ack: 9, Progress: 5, Advanced: 2})
	assert.False(t, matters)
	merged, _ := s.MergeReport("b", stored, lease.Report{Ack: 9, Progress: 6, Advanced: 2})
	assert.EqualValues(t, 2, merged.Advanced)
}
