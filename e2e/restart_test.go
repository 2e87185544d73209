package e2e

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// The test plays the nodes, so that it can hold each phase open for the kill.
func TestKillInEachPhase(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	ctx := t.Context() // with no deadline, since it lasts through every restart
	a := ringtest.Admin(t, server.URL)
	ringtest.Create(t, a, "r", change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Hour))}})
	leases := map[string]string{}
	for _, id := range []string{"old", "new"} {
		granted, err := a.Grant(ctx, "r", id, lease.Claim{Storage: id}, 0)
		require.NoError(t, err)
		leases[id] = granted.ID
	}
	ringtest.Run(t, a, "r", ringtest.Join("old"))
	c := ringtest.Dial(t, client.Config{Endpoints: []string{server.URL}, Ring: "r"})
	join, err := a.Submit(ctx, "r", ringtest.Join("new"), 0)
	require.NoError(t, err)

	for _, phase := range []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover, ring.Stable} {
		r := ringtest.Until(t, c, string(phase), func(r *ring.Ring) bool { return r.Phase() == phase })
		answered, err := a.Submit(ctx, "r", ringtest.Join("absent-in-"+string(phase)), 0)
		require.NoError(t, err)
		server.Kill()
		_, ok := c.Owner("k")
		assert.True(t, ok, "the client answers while the coordinator is away")
		server.Restart()
		a.Close()

		after, err := a.Snapshot(ctx, "r", admin.When{})
		require.NoError(t, err)
		require.Equal(t, r.Checksum(), after.Checksum())
		kept, err := a.Change(ctx, "r", answered.ID, 0)
		require.NoError(t, err)
		require.Equal(t, answered.Cause, kept.Cause)
		for id, held := range leases {
			_, err := a.Renew(ctx, "r", id, admin.Renewal{Lease: held, Report: lease.Report{Ack: r.Epoch(), Copied: r.Epoch()}})
			require.NoError(t, err)
		}
	}
	join, err = a.Await(ringtest.Context(t), "r", join)
	require.NoError(t, err)
	assert.Equal(t, change.Done, join.State)
	assert.Equal(t, 0.5, c.Ring().Share("new"))
}

func TestKillUnderAStreamOfJoins(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	ctx := t.Context() // with no deadline, since it lasts through every restart
	a := ringtest.Admin(t, server.URL)
	ringtest.Create(t, a, "r", ringtest.Timed(20*time.Millisecond), "seed")
	var answered []change.Status
	for round := range 3 {
		acks := make(chan change.Status)
		var senders sync.WaitGroup
		for sender := range 4 {
			senders.Go(func() {
				for i := 0; ; i++ {
					status, err := a.Submit(ctx, "r", ringtest.Join(fmt.Sprintf("n%d-%d-%d", round, sender, i)), 0)
					if err != nil {
						return
					}
					acks <- status
				}
			})
		}
		go func() {
			senders.Wait()
			close(acks)
		}()
		for status := range acks {
			answered = append(answered, status)
			if len(answered)%40 == 0 {
				server.Kill()
			}
		}
		server.Restart()
	}
	require.GreaterOrEqual(t, len(answered), 120)
	for _, status := range answered {
		ended, err := a.Await(ringtest.Context(t), "r", status)
		require.NoError(t, err)
		require.Equal(t, change.Done, ended.State)
		require.Equal(t, status.Summary, ended.Summary)
	}
}

func TestSecondServerOnOneDirectoryExits(t *testing.T) {
	t.Parallel()
	first := processtest.Serve(t)
	second := processtest.Spawn(t, processtest.Ringward(t), "serve", "--listen", "127.0.0.1:0", "--data-dir", first.DataDir)
	assert.Equal(t, 1, second.Wait())
	assert.Contains(t, second.Output(), "in use by another ringward")
	ringtest.Create(t, ringtest.Admin(t, first.URL), "r", ringtest.Timed(0), "a")
}

func TestCleanShutdownWithWatchers(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	ringtest.Create(t, ringtest.Admin(t, server.URL), "r", ringtest.Timed(0), "a")
	c := ringtest.Dial(t, client.Config{Endpoints: []string{server.URL}, Ring: "r"})
	server.Signal(syscall.SIGTERM)
	assert.Zero(t, server.Wait())
	assert.NotContains(t, server.Output(), "ERROR")
	require.Eventually(t, func() bool { return c.Status().OutOfContact > 0 }, ringtest.Patience, time.Millisecond)
}

func TestCoordinatorComesBackEmpty(t *testing.T) {
	t.Parallel()
	server := processtest.Serve(t)
	a := ringtest.Admin(t, server.URL)
	ringtest.Create(t, a, "r", ringtest.Timed(0), "ours")
	c := ringtest.Dial(t, client.Config{Endpoints: []string{server.URL}, Ring: "r"})
	server.Kill()
	require.NoError(t, os.RemoveAll(server.DataDir))
	server.Restart()
	a.Close()
	require.Eventually(t, func() bool { return admin.StatusOf(c.Status().Err) == 404 }, ringtest.Patience, time.Millisecond)

	ringtest.Create(t, a, "r", ringtest.Timed(0), "theirs")
	ringtest.Run(t, a, "r", ringtest.Join("another")) // past the client's epoch
	require.Eventually(t, func() bool { return errors.Is(c.Status().Err, client.ErrMismatch) }, ringtest.Patience, time.Millisecond)
	owner, _ := c.Owner("k")
	assert.Equal(t, "ours", owner.ID)
	assert.False(t, c.Status().Connected)
}
