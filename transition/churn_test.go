package transition_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

const (
	churnTTL  = 5 * time.Second
	churnTick = 50 * time.Millisecond
)

// worker is a stateless node that answers once in each tick, unless a fault keeps it from that.
type worker struct {
	id string
	// silentSince is when it crashed, and closingSince when it asked to hand over.
	silentSince, closingSince time.Time
	restartAt                 time.Time
}

// churn is a fleet of workers that crash, close and come back.
type churn struct {
	*world
	workers []*worker
	// since says, for each worker, from when it has been waiting for a failover, a handover or its join.
	since map[string]time.Time
	// These are how long those waits lasted.
	failovers, handovers, joins []time.Duration
	// cutovers are how long each took. Nobody serves the ranges that move meanwhile.
	cutovers []time.Duration
	// moves counts how often a partition has changed its owner.
	moves int
}

func newChurn(t *testing.T, workers, partitions int) *churn {
	c := &churn{world: newWorld(t, change.Settings{Handoff: ring.Exclusive, Partitions: partitions}.Complete()), since: map[string]time.Time{}}
	for i := range workers {
		c.workers = append(c.workers, &worker{id: fmt.Sprint("n", i)})
		c.start(c.workers[i].id, lease.Claim{Stateless: true})
		c.askToJoin(c.workers[i])
	}
	c.finish()
	return c
}

func (c *churn) askToJoin(n *worker) {
	_, err := c.submit(change.Batch{Join: []change.Member{{ID: n.id, Fields: change.Fields{Addr: n.id + ":80"}}}}, n.id)
	require.NoError(c.t, err)
}

// countUndoneWaves returns a count that rises with each wave that is undone from now on.
func (c *churn) countUndoneWaves() *int {
	undone := 0
	c.committed = func(step *transition.Step) {
		if step.Entry.Aborted != "" {
			undone++
		}
	}
	return &undone
}

// hurt crashes a worker or closes it, and has it started again within three leases.
func (c *churn) hurt(n *worker, random *rand.Rand) {
	if !n.restartAt.IsZero() {
		return
	}
	now := c.clock.Now
	n.restartAt = now.Add(time.Duration(random.Int64N(int64(3 * churnTTL))))
	if random.IntN(3) > 0 {
		n.silentSince = now
		return
	}
	n.closingSince = now
	c.askToHandOver(n)
}

func (c *churn) askToHandOver(n *worker) {
	stopping := strconv.FormatInt(c.state.Leases[n.id].ID, 10)
	_, _ = c.submit(change.Batch{Leave: []string{n.id}, Stopping: stopping}, n.id) // if refused, it just stops
}

func (c *churn) act(n *worker) {
	now := c.clock.Now
	l, holdsLease := c.state.Leases[n.id]
	_, isMember := c.state.Ring.Node(n.id)
	standing, _ := c.state.Standing(n.id, l.Claim)
	switch {
	case !holdsLease && now.After(n.restartAt):
		*n = worker{id: n.id}
		c.start(n.id, lease.Claim{Stateless: true})
	case !holdsLease:
	case !n.silentSince.IsZero():
		if now.Sub(n.silentSince) >= churnTTL {
			c.stop(n.id)
		}
	case !n.closingSince.IsZero() && (!isMember || now.Sub(n.closingSince) > 4*churnTTL):
		c.handovers = append(c.handovers, now.Sub(n.closingSince))
		c.stop(n.id)
	case standing == lease.Unknown:
		c.askToJoin(n)
	default:
		c.obey(n.id)
	}
}

// timeWait adds to waits how long a condition has held, once it no longer does.
func (c *churn) timeWait(waits *[]time.Duration, name string, holds bool) {
	since, held := c.since[name]
	switch {
	case holds && !held:
		c.since[name] = c.clock.Now
	case held && !holds:
		*waits = append(*waits, c.clock.Now.Sub(since))
		delete(c.since, name)
	}
}

func (c *churn) tick() {
	before := c.state.Ring
	for _, n := range c.workers {
		c.act(n)
	}
	c.wait(churnTick)
	r := c.state.Ring
	for _, n := range c.workers {
		member, isMember := r.Node(n.id)
		asks := slices.ContainsFunc(c.state.Open, func(open transition.Change) bool { return open.Batch.Adds(n.id) })
		c.timeWait(&c.failovers, "down "+n.id, isMember && !member.Up)
		c.timeWait(&c.joins, "join "+n.id, asks && n.restartAt.IsZero())
	}
	c.timeWait(&c.cutovers, "cutover", r.Phase() == ring.Cutover)
	if r == before {
		return
	}
	for was, is := range ring.Zip(before.Ranges(), r.Ranges()) {
		if !slices.Equal(was.Owners, is.Owners) {
			c.moves += ring.Partition(is.Last, r.NumPartitions()) - ring.Partition(is.First, r.NumPartitions()) + 1
		}
	}
}

func describeWaits(waits []time.Duration) string {
	slices.Sort(waits)
	n := len(waits)
	return fmt.Sprintf("%d, median %s, nine in ten within %s, longest %s", n, waits[n/2], waits[n*9/10], waits[n-1])
}

// A worker crashes or closes about every second, so at any time a few members hold a lease
// and answer nothing. Most transitions meet one of them.
func TestChangesFinishWhileNodesGoOnCrashing(t *testing.T) {
	c := newChurn(t, 50, 512)
	random := rand.New(rand.NewPCG(1, 0))
	for range 3 * time.Minute / churnTick {
		if random.IntN(25) == 0 {
			c.hurt(c.workers[random.IntN(len(c.workers))], random)
		}
		c.tick()
	}
	t.Logf("%d changes of owner; %d members at the end", c.moves, c.state.Ring.NumNodes())
	t.Log("failovers:", describeWaits(c.failovers))
	t.Log("handovers:", describeWaits(c.handovers))
	t.Log("joins:", describeWaits(c.joins))
	t.Log("cutovers:", describeWaits(c.cutovers))
	// These times are on the test's own clock.
	require.Greater(t, c.moves, 1000)
	require.Less(t, slices.Max(c.failovers), 2*time.Second)
	require.Less(t, slices.Max(c.handovers), 2*churnTTL)
}

func TestNodesThatStopTogetherCostFewUndoneWaves(t *testing.T) {
	c := newChurn(t, 20, 512)
	c.wait(time.Second)
	undone := c.countUndoneWaves()
	// Each asks before the heirs have answered for the one before.
	for _, n := range c.workers[1:] {
		c.askToHandOver(n)
		c.wait(25 * time.Millisecond)
	}
	c.finish()
	require.Equal(t, 1, c.state.Ring.NumNodes())
	require.LessOrEqual(t, *undone, 1)
}
