package purge_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

func deletion(hash, count uint64) purge.Delete {
	return purge.Delete{Hash: hash, Stamp: guard.NewStamp(count, 1, 1)}
}

// play runs a round in which a leads hashes 0 to 9 with b, and 10 to 19 with c. scans are
// what it finds, in turn. It returns the hashes that each node is asked to remove.
func play(fails string, scans ...[]purge.Delete) (removed map[string][]uint64, outcome purge.Outcome) {
	round := purge.NewRound([]purge.Range{
		{Span: ring.Span{First: 0, Last: 9}, Owners: []lease.Peer{{ID: "a"}, {ID: "b"}}},
		{Span: ring.Span{First: 10, Last: 19}, Owners: []lease.Peer{{ID: "a"}, {ID: "c"}}},
	}, ring.Shared, 0)
	removed = map[string][]uint64{}
	for {
		step := round.Next()
		switch {
		case len(step.Scan) > 0:
			var found []purge.Delete
			for _, d := range scans[0] {
				if step.Scan.Contains(d.Hash) {
					found = append(found, d)
				}
			}
			scans = scans[1:]
			round.Found(found)
		case step.AwaitWrites:
		case step.Request == nil:
			return removed, round.Outcome
		case fmt.Sprintf("%s %s", step.To.ID, step.Request.Action) == fails:
			round.Answered(0, errors.New("broken"))
		case step.Request.Action == purge.Remove:
			for _, d := range step.Request.Deletes {
				removed[step.To.ID] = append(removed[step.To.ID], d.Hash)
			}
			round.Answered(len(step.Request.Deletes), nil)
		default:
			round.Answered(0, nil)
		}
	}
}

func TestARangeDropsOutWhenOneOfItsOwnersFails(t *testing.T) {
	both := []purge.Delete{deletion(1, 5), deletion(11, 5)}
	for _, fails := range []string{"b advise", "b seal", "b keep", "b remove"} {
		removed, outcome := play(fails, both, nil, both, nil)
		require.Equal(t, map[string][]uint64{"a": {11}, "c": {11}}, removed, fails)
		require.Equal(t, ring.Spans{{First: 0, Last: 9}}, outcome.Failed, fails)
		require.EqualValues(t, 1, outcome.Purged, fails)
	}
}

func TestADeleteAboveTheSealStays(t *testing.T) {
	removed, _ := play("", []purge.Delete{deletion(1, 5)}, nil, []purge.Delete{deletion(1, 5), deletion(2, 6)}, nil)
	require.Equal(t, map[string][]uint64{"a": {1}, "b": {1}}, removed)
}
