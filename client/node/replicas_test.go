package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

func TestOneNodeOfThreeReplicasTakesNoWrite(t *testing.T) {
	t.Parallel()
	for advice, follow := range map[string]func(*fleet){
		"add nodes": func(f *fleet) { f.join("b") },
		"lower replicas with: ringward ring set test --replicas 1": func(f *fleet) { f.run(change.Batch{Replicas: 1}) },
	} {
		t.Run(advice[:5], func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, shared(3))
			a := f.join("a")[0]
			_, err := f.quorum.Write(f.ctx, "key", 1)
			require.ErrorIs(t, err, call.ErrTooFewOwners)
			require.NotErrorIs(t, err, guard.ErrUnknown, "nothing was sent")
			require.ErrorContains(t, err, advice)
			require.Zero(t, f.read("key"))

			// A caller that counts only a majority of the owners is refused by the node.
			owner, _ := f.latest().Owner("key")
			_, err = f.send(f.ctx, guard.NewTicket(f.latest(), owner, "key", guard.Write), record{Value: 1, Stamp: guard.NewStamp(1, 1, 1)})
			require.ErrorAs(t, err, new(*guard.Refusal))
			require.ErrorContains(t, err, advice)
			require.Empty(t, a.store.all())

			follow(f)
			f.latest()
			f.write("key", 2)
			require.Equal(t, 2, f.read("key"))
		})
	}
}

func TestAWriteDoesNotCountOnANodeThatIsStillJoining(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a := f.join("a")[0]
	copied := make(chan struct{})
	a.store.afterExport.Store(new(func(ctx context.Context) error {
		select {
		case <-copied:
		case <-ctx.Done():
		}
		return ctx.Err()
	}))
	f.start(f.config("b"))
	f.untilTransfer()
	short, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := f.quorum.Write(short, "key", 1)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Empty(t, a.store.all())

	close(copied)
	f.write("key", 2) // waits for the join
}

func TestTheDutiesOfARingWithTooFewNodesAllowNoWrite(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a := f.join("a")[0]
	self, _ := f.latest().Node("a")
	a.stop()
	held, err := f.Admin.Grant(f.ctx, name, "a", lease.Claim{Storage: self.Storage}, time.Second)
	require.NoError(t, err)
	require.NotEmpty(t, held.Serve)
	for _, serve := range held.Serve {
		require.Equal(t, lease.Role{Read: true}, serve.Role)
	}
	require.Equal(t, ring.Stable, held.Phase)
}

func TestThreeNodesOfFiveReplicasRefuseACallerThatWouldCountTwo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(5))
	members := f.join("a", "b", "c")
	f.write("key", 1)
	for _, m := range members {
		require.Equal(t, 1, m.store.get("key").Value)
	}
	owner, _ := f.latest().Owner("key")
	_, err := f.send(f.ctx, guard.NewTicket(f.latest(), owner, "key", guard.Write), record{Value: 2, Stamp: guard.NewStamp(2, 1, 1)})
	require.ErrorAs(t, err, new(*guard.Refusal))
	require.ErrorContains(t, err, "upgrade the caller")
}
