package sim

import (
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/transition"
)

// cordonStats counts what the checks of cordons have seen.
type cordonStats struct {
	// drains counts those that moved ranges, and spared the cordoned nodes that were down and not evicted.
	drains, uncordons, spared int
}

func (s *cordonStats) add(other cordonStats) {
	s.drains += other.drains
	s.uncordons += other.uncordons
	s.spared += other.spared
}

// planCordons has the operator of some schedules cordon, drain and uncordon nodes.
func (w *world) planCordons() {
	for range pick(w, 0, 0, 0, 1, 2, 4) {
		w.after(w.upTo(disturbedFor), nil, w.changeCordons)
	}
}

func (w *world) changeCordons() {
	m := pick(w, w.machines...)
	ids := []string{m.id}
	asked := pick(w, change.Cordoning{Cordon: ids}, change.Cordoning{Drain: ids}, change.Cordoning{Drain: ids})
	w.coordinator.submit(change.Batch{Cordoning: asked}, "operator")
	if w.chance(500) {
		w.after(w.upTo(pick(w, 40*ms, ttl)), nil, func() {
			w.coordinator.submit(change.Batch{Cordoning: change.Cordoning{Uncordon: ids}}, "operator")
		})
	}
}

// checkCordons checks a step against the cordons that were done before it, and notes those that it ends.
func (c *coordinator) checkCordons(before *transition.State, step *transition.Step) {
	for _, ended := range step.Ended {
		if strings.Contains(ended.Error, placement.ErrNoOwner.Error()) {
			c.fail("cordon not kept: change %d failed: %s", ended.ID, ended.Error)
		}
	}
	for _, open := range before.Open {
		isDone := slices.ContainsFunc(step.Ended, func(s change.Status) bool { return s.ID == open.ID && s.State == change.Done })
		begins := before.Active == nil && (c.state.Runs(open.ID) || isDone) && wavesOf(before, open.ID) == 0
		if begins && open.By == transition.Coordinator && !c.stateless {
			c.checkEviction(before, open)
		}
		if isDone {
			c.checkDrain(before, open)
			c.noteCordons(open)
		} else if slices.ContainsFunc(step.Ended, func(s change.Status) bool { return s.ID == open.ID }) {
			c.forgetCordonsOfFailedJoin(open)
		}
	}
}

func wavesOf(s *transition.State, id uint64) int {
	begun := s.BegunOf(id)
	if begun == nil {
		return 0
	}
	return begun.Waves
}

func (c *coordinator) checkEviction(before *transition.State, eviction transition.Change) {
	for _, id := range eviction.Batch.Leave {
		operatorRemoves := func(open transition.Change) bool {
			return isOperators(open) && slices.Contains(open.Batch.Leave, id)
		}
		if c.cordoned[id] && !slices.ContainsFunc(before.Open, operatorRemoves) {
			c.fail("cordon not kept: change %d evicts %s", eviction.ID, id)
		}
	}
}

func (c *coordinator) checkDrain(before *transition.State, done transition.Change) {
	for _, id := range done.Batch.Drain {
		for rg := range c.ring().All() {
			if slices.Contains(rg.Owners, id) || slices.Contains(rg.Next, id) {
				c.fail("cordon not kept: change %d (%s) is done, and %s has a range", done.ID, done.Summary, id)
			}
		}
		if before.Index.Count(id) > 0 {
			c.stats.upkeep.cordons.drains++
		}
	}
}

func (c *coordinator) noteCordons(done transition.Change) {
	b := done.Batch
	for _, id := range slices.Concat(b.Cordon, b.Drain) {
		_, c.cordoned[id] = c.ring().Node(id)
	}
	for _, id := range b.Uncordon {
		delete(c.cordoned, id)
		c.stats.upkeep.cordons.uncordons++
	}
	for _, id := range b.Removals() {
		if done.By != transition.Coordinator && b.Stopping == "" && !b.Rebuilds(id) {
			delete(c.cordoned, id)
		}
	}
}

// forgetCordonsOfFailedJoin is for a change that was given up. A later node with the same id inherits no cordon.
func (c *coordinator) forgetCordonsOfFailedJoin(join transition.Change) {
	for _, id := range join.Batch.Arrivals() {
		if _, isMember := c.ring().Node(id); !isMember {
			delete(c.cordoned, id)
		}
	}
}

// abortHopelessDrains does what only an operator may: it gives up the drains for which
// too few other members are left, since some have gone after they were asked for.
func (w *world) abortHopelessDrains() {
	s := w.coordinator.state
	for i, c := range s.Open {
		others := slices.DeleteFunc(slices.Clone(s.Ring.Nodes()), func(n ring.Node) bool {
			cordon, _ := s.Cordons.Of(n.ID)
			return cordon.Drained || slices.Contains(c.Batch.Drain, n.ID)
		})
		if len(c.Batch.Drain) > 0 && len(others) < s.Ring.Settings().Replicas {
			w.coordinator.abort(i)
		}
	}
}
