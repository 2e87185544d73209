package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/transition"
)

var operator = transition.Asker{Name: "test"}

// upTo makes as many calls as a limit allows, several at a time, and requires that one more is refused.
func upTo(t *testing.T, limit int, call func(name string) error) {
	var calls errgroup.Group
	calls.SetLimit(32)
	for i := range limit {
		calls.Go(func() error { return call(fmt.Sprint("x", i)) })
	}
	require.NoError(t, calls.Wait())
	err := call("extra")
	require.ErrorIs(t, err, refusal.Limit)
	require.ErrorContains(t, err, fmt.Sprint(limit))
}

func TestLimitOfRings(t *testing.T) {
	t.Parallel()
	c, _ := startWithoutHTTP(t, ringstore.Config{DataDir: t.TempDir()}, coordinator.Config{})
	put := func(name string) error {
		_, _, err := c.PutRing(t.Context(), name, change.Settings{}, "test")
		return err
	}
	upTo(t, coordinator.MaxRings, put)
	require.NoError(t, put("x0"), "a repeat makes no ring")
	require.NoError(t, c.DeleteRing(t.Context(), "x0", coordinator.DeleteOptions{}, "test"))
	require.NoError(t, put("extra"))
}

func TestLimitOfOpenChanges(t *testing.T) {
	t.Parallel()
	c, _ := startWithoutHTTP(t, ringstore.Config{DataDir: t.TempDir()}, coordinator.Config{})
	_, _, err := c.PutRing(t.Context(), "a", change.Settings{}, "test")
	require.NoError(t, err)
	held, err := c.Grant(t.Context(), "a", "member", lease.Claim{Stateless: true}, 0)
	require.NoError(t, err)
	_, err = c.Submit(t.Context(), "a", ringtest.Join("member"), operator, ringtest.Patience)
	require.NoError(t, err)
	require.NoError(t, c.Release(t.Context(), "a", "member", held.Lease.ID))
	join := func(id string) error { // it stays open, since the node holds no lease
		_, err := c.Submit(t.Context(), "a", ringtest.Join(id), transition.Asker{Name: "fleet", Node: true}, 0)
		return err
	}
	upTo(t, transition.MaxOpen, join)
	require.NoError(t, join("x0"), "a repeat makes no change")
	_, err = c.Abort(t.Context(), "a", 2, "test")
	require.NoError(t, err)
	require.NoError(t, join("extra"))

	plan, err := c.Plan(t.Context(), "a", ringtest.Join("more"), transition.Asker{Name: "fleet", Node: true})
	require.NoError(t, err)
	require.Contains(t, plan.Refusal, "2000")
	status, err := c.Submit(t.Context(), "a", change.Batch{Leave: []string{"member"}, Force: true}, operator, ringtest.Patience)
	require.NoError(t, err, "an operator gets through")
	require.Equal(t, change.Done, status.State)
}

func TestLimitOfLeasesSparesMembers(t *testing.T) {
	t.Parallel()
	c, _ := startWithoutHTTP(t, ringstore.Config{DataDir: t.TempDir()}, coordinator.Config{})
	_, _, err := c.PutRing(t.Context(), "a", change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(10 * time.Minute))}}, "test")
	require.NoError(t, err)
	grant := func(id string) error {
		_, err := c.Grant(t.Context(), "a", id, lease.Claim{Storage: id}, 0)
		return err
	}
	held, err := c.Grant(t.Context(), "a", "member", lease.Claim{Storage: "member"}, 0)
	require.NoError(t, err)
	status, err := c.Submit(t.Context(), "a", ringtest.Join("member"), operator, ringtest.Patience)
	require.NoError(t, err)
	require.Equal(t, change.Done, status.State)
	require.NoError(t, c.Release(t.Context(), "a", "member", held.Lease.ID))

	upTo(t, 2*ring.MaxNodes, grant)
	require.NoError(t, grant("member"))
}
