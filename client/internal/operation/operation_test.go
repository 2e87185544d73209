package operation

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// epoch returns a ring of one range. It moves unless the phase is stable.
func epoch(t *testing.T, number uint64, phase ring.Phase, owners, next []string) *ring.Ring {
	return epochWith(t, len(owners), number, phase, owners, next)
}

func epochWith(t *testing.T, replicas int, number uint64, phase ring.Phase, owners, next []string) *ring.Ring {
	settings := ring.Defaults()
	settings.Replicas = replicas
	d := &ring.Delta{
		Name: "test", UID: "uid", Epoch: number, Phase: phase, Settings: &settings,
		Ranges: ring.Ranges{{Span: ring.Everything, Version: number, Owners: owners, Next: next, Moving: phase != ring.Stable}},
	}
	for _, id := range []string{"a", "b", "c", "d"} {
		d.Nodes = append(d.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active})
	}
	r, err := ring.Build(d)
	require.NoError(t, err)
	return r
}

var abc = []string{"a", "b", "c"}

func TestAWriteNeedsBothMajoritiesAndKeepsItsStamp(t *testing.T) {
	q := NewWrite("key", "value", 7, 9)
	reads := q.Route(epoch(t, 2, ring.Stable, abc, nil))
	require.Empty(t, q.Answer(reads[0], "", guard.NewStamp(4, 8, 0), nil))
	stale := q.Answer(reads[1], "", guard.Stamp{}, nil)
	require.Empty(t, q.Answer(reads[2], "", guard.NewStamp(6, 0, 0), nil), "a late stamp is no acknowledgement")
	q.Answer(stale[0], "", guard.Stamp{}, nil)
	q.Answer(stale[1], "", guard.Stamp{}, &guard.Refusal{Epoch: 3})

	writes := q.Route(epoch(t, 3, ring.Announce, abc, []string{"a", "b", "d"}))
	require.Len(t, writes, 4, "it is redone whole")
	require.Equal(t, guard.NewStamp(5, 7, 9), writes[3].Stamp)
	for _, s := range []Send[string]{stale[1], writes[0], writes[0], writes[2]} {
		q.Answer(s, "", guard.Stamp{}, nil)
		require.False(t, q.Done)
	}
	q.Answer(writes[3], "", guard.Stamp{}, nil)
	require.True(t, q.Done)
	require.NoError(t, q.Err)
}

func TestAWriteGoesOnWhileTheLastMemberLeaves(t *testing.T) {
	q := NewWrite("key", "value", 1, 1)
	writes := q.Answer(q.Route(epoch(t, 2, ring.Transfer, abc[:1], nil))[0], "", guard.Stamp{}, nil)
	q.Answer(writes[0], "", guard.Stamp{}, nil)
	require.True(t, q.Done)
	require.NoError(t, q.Err)
}

func TestAReadRepairsLateAnswersOnce(t *testing.T) {
	q := NewRead[string]("key")
	newest := guard.NewStamp(2, 0, 0)
	reads := q.Route(epoch(t, 2, ring.Stable, abc, nil))
	q.Answer(reads[0], "old", guard.NewStamp(1, 0, 0), nil)
	repairs := append(q.Answer(reads[1], "new", newest, nil), q.Answer(reads[2], "", guard.Stamp{}, nil)...)
	require.Equal(t, "new", q.Value)
	require.Len(t, repairs, 2)
	for i, id := range []string{"a", "c"} {
		require.Equal(t, id, repairs[i].Node)
		require.Equal(t, guard.Write, repairs[i].Op)
		require.Equal(t, "new", repairs[i].Value)
		require.Equal(t, newest, repairs[i].Stamp)
		require.Empty(t, q.Answer(repairs[i], "", guard.Stamp{}, nil))
	}
}

func TestOnlyLostAndRefusedRequestsAreRetried(t *testing.T) {
	r := epoch(t, 2, ring.Stable, abc, nil)
	full := errors.New("disk full")
	q := NewWrite("key", "value", 1, 1)
	reads := q.Route(r)
	q.Answer(reads[0], "", guard.Stamp{}, nil)
	writes := q.Answer(reads[1], "", guard.Stamp{}, nil)
	q.Answer(writes[0], "", guard.Stamp{}, full)
	q.Answer(writes[1], "", guard.Stamp{}, &guard.Refusal{})
	require.Equal(t, writes[1:2], q.Route(r))
	q.Answer(writes[2], "", guard.Stamp{}, full)
	require.True(t, q.Done)
	require.ErrorIs(t, q.Err, full)
	require.ErrorIs(t, q.Err, guard.ErrUnknown)
	require.NotErrorAs(t, q.Err, new(*guard.Refusal))
}

// storeOn answers a write's reads and then its first n writes.
func storeOn(q *Quorum[string], r *ring.Ring, n int) {
	var writes []Send[string]
	for _, read := range q.Route(r) {
		writes = append(writes, q.Answer(read, "", guard.Stamp{}, nil)...)
	}
	for _, write := range writes[:min(n, len(writes))] {
		q.Answer(write, "", guard.Stamp{}, nil)
	}
}

func TestAWriteNeedsAMajorityOfReplicas(t *testing.T) {
	for replicas := 1; replicas <= 7; replicas++ {
		for owners := 1; owners <= min(replicas, 3); owners++ {
			for copies := range owners + 1 {
				q := NewWrite("key", "value", 1, 1)
				storeOn(q, epochWith(t, replicas, 2, ring.Stable, abc[:owners], nil), copies)
				require.Equal(t, 2*copies > replicas, q.Done && q.Err == nil, "%d copies on %d owners of %d", copies, owners, replicas)
				require.Equal(t, 2*owners <= replicas, errors.Is(q.Err, lease.ErrTooFewOwners))
			}
		}
	}
}

func TestAWriteWaitsWhileItsRangeGainsOwners(t *testing.T) {
	q := NewWrite("key", "value", 1, 1)
	storeOn(q, epochWith(t, 3, 2, ring.Transfer, abc[:1], abc), 3)
	require.False(t, q.Done, "an abort would leave one copy")
	impatient := *q
	impatient.GiveUp(nil)
	require.ErrorIs(t, impatient.Err, lease.ErrTooFewOwners)
	require.NotErrorIs(t, impatient.Err, guard.ErrUnknown)
	require.Len(t, q.Route(epochWith(t, 3, 4, ring.Stable, abc, nil)), 3)
}

func TestAWriteThatWasSentStaysInDoubtWhenItsOwnersGo(t *testing.T) {
	for _, left := range [][]string{abc[:1], nil} {
		q := NewWrite("key", "value", 1, 1)
		storeOn(q, epoch(t, 2, ring.Stable, abc, nil), 1)
		require.Empty(t, q.Route(epochWith(t, 3, 6, ring.Stable, left, nil)))
		require.ErrorIs(t, q.Err, guard.ErrUnknown)
	}
}
