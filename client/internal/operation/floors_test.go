package operation

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

// answerPurged answers a read as a replica that has purged a delete with count 5.
func answerPurged(q *Quorum[string], s Send[string]) []Send[string] {
	q.NoteFloor(s, purge.Floor{Advised: 5, Sealed: 5})
	return q.Answer(s, "", guard.Stamp{}, nil)
}

func TestAValueBelowTheFloorIsBelievedOnlyIfItIsFoundAgain(t *testing.T) {
	old := guard.NewStamp(3, 1, 1)
	for _, isLive := range []bool{true, false} {
		q := NewRead[string]("key")
		reads := q.Route(epoch(t, 2, ring.Stable, abc, nil))
		q.Answer(reads[0], "old", old, nil)
		again := answerPurged(q, reads[1])
		require.False(t, q.Done)
		want := ""
		if isLive {
			want = "old"
			q.Answer(again[0], "old", old, nil)
		} else {
			answerPurged(q, again[0])
		}
		answerPurged(q, again[1])
		require.True(t, q.Done)
		require.Equal(t, want, q.Value)
	}
}

func TestAWriteCountsFromTheFloor(t *testing.T) {
	q := NewWrite("key", "value", 7, 9)
	reads := q.Route(epoch(t, 2, ring.Stable, abc, nil))
	q.Answer(reads[0], "", guard.Stamp{}, nil)
	require.Equal(t, guard.NewStamp(6, 7, 9), answerPurged(q, reads[1])[0].Stamp)
}

func TestAWriteThatAPurgeHasOvertakenNeverReachesAJoiner(t *testing.T) {
	q := NewWrite("key", "value", 7, 9)
	q.HeedsFloors = true
	reads := q.Route(epoch(t, 2, ring.Stable, abc, nil))
	q.Answer(reads[0], "", guard.Stamp{}, nil)
	require.Len(t, q.Answer(reads[1], "", guard.Stamp{}, nil), 3)

	reads = q.Route(epoch(t, 3, ring.Announce, abc, []string{"a", "b", "d"}))
	require.Equal(t, guard.Read, reads[0].Op)
	require.Empty(t, answerPurged(q, reads[0]))
	require.Empty(t, answerPurged(q, reads[1]))
	require.ErrorIs(t, q.Err, guard.ErrUnknown)
}
