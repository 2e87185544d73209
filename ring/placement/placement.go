// Package placement decides a ring's cuts and owners: it turns the ring as it
// is and the members that are wanted into a target. It is deterministic, does
// no I/O and reads no clock, and never decides when anything moves.
//
// Start at Place. A balanced ring goes on to placeBalanced, which lists its steps.
// The other placements put points on a circle (tokens.go, nginx.go, ketama.go), and
// pointRanges turns those into ranges.
//
// A float64 conversion around a product is there on purpose. It keeps the compiler
// from fusing the product with a sum, which would round differently on some CPUs.
package placement

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
)

// Request asks where a ring's ranges should be.
type Request struct {
	// Ring is a stable epoch. Its settings choose the placement.
	Ring *ring.Ring
	// Nodes are the wanted members, sorted by id. One that is not Up is given
	// nothing and loses nothing for that, unless the placement is an adopted one.
	Nodes []ring.Node
	// Replicas is the wanted number of owners, which may differ from Ring's.
	Replicas int
	// Heirs maps a node that leaves to the new node that takes over its ranges.
	// On a tokens ring only tokens decide, so the heir must have the Tokens of
	// the node that it replaces.
	Heirs map[string]string
	// Rebalance asks that the ranges be placed afresh even if the members stay
	// as they are, or only give way to heirs with their weight, zone and tokens.
	Rebalance bool
	// Pinned are whole ranges of Ring that keep their owners, in order. None of
	// them has an owner that leaves.
	Pinned ring.Spans
	// Cordoned are wanted nodes that get no new ranges, and are the first to give theirs
	// up, in this order. Drained are wanted nodes that are to hold none.
	Cordoned, Drained []string
	// Midway says that Ring is uneven because some change is half done. That is
	// not kept, as unevenness otherwise is if the members stay, or if load caused it.
	Midway bool
	// Load has each partition's rate on a ring that is balanced by load, and is
	// nil while none is known.
	Load []float64
	// Stop, once closed, makes Place give up with ErrStopped. It may be nil.
	Stop <-chan struct{}
}

// ErrStopped means that a request's Stop was closed before its target was known.
var ErrStopped = errors.New("the placement was stopped")

// stopped reports whether the target is not wanted any more. The long searches
// then end where they are, and Place throws away what they leave.
func (ns *nodeSet) stopped() bool {
	select {
	case <-ns.stop:
		return true
	default:
		return false
	}
}

// Target is where the ranges should be.
type Target struct {
	// Ranges cover the hash space and have only Span and Owners set.
	Ranges []ring.Range
	// Least is a lower bound for the fraction of replicas that must be copied.
	Least float64
	// Constrained says that down nodes or pinned ranges kept the target from
	// being what it would be without them.
	Constrained bool
	// Inherited says that nothing was placed afresh: every range keeps its
	// owners or has their heirs, so the ring is as even or uneven as it was.
	Inherited bool
	// Notes tell an operator what could not be had, and why.
	Notes []string
}

// Check says why a ring with these settings could not have these members. It is
// cheap next to Place, which otherwise fails only on a malformed Replicas or Load.
func Check(settings ring.Settings, nodes []ring.Node) error {
	if len(nodes) > ring.MaxNodes {
		return fmt.Errorf("a ring may have at most %d nodes, not %d", ring.MaxNodes, len(nodes))
	}
	for i := range nodes {
		n := &nodes[i]
		if !(n.Weight >= ring.MinWeight && n.Weight <= ring.MaxWeight) {
			return n.Validate()
		}
		if len(n.Tokens) > 0 && settings.Placement != ring.Tokens {
			return fmt.Errorf("node %q is given tokens, which only a tokens ring uses, and this one is %s: leave them out", n.ID, settings.Placement)
		}
	}
	switch settings.Placement {
	case ring.Tokens:
		return checkTokens(settings, nodes)
	case ring.Nginx:
		return checkNginx(nodes)
	case ring.Ketama:
		return checkKetama(nodes)
	}
	return nil
}

// Place computes the target.
func Place(req Request) (Target, error) {
	settings := req.Ring.Settings()
	settings.Replicas = req.Replicas
	if err := errors.Join(settings.Validate(), Check(settings, req.Nodes)); err != nil {
		return Target{}, err
	}
	switch {
	case len(req.Nodes) == 0:
		return Target{Ranges: []ring.Range{{Span: ring.Everything}}}, nil
	case len(req.Cordoned)+len(req.Drained) == 0, req.onlyReplaces() && req.drainedHoldNothing():
		return place(req)
	case settings.Adopted():
		return placeWithNote(req, cordonNote(settings.Placement))
	}
	target, err := placeAroundCordons(req)
	if err == nil && slices.ContainsFunc(target.Ranges, func(rg ring.Range) bool { return len(rg.Owners) == 0 }) {
		return Target{}, ErrNoOwner
	}
	return target, err
}

// ErrNoOwner guards against a fault of placement, which would otherwise lose a range's data.
var ErrNoOwner = errors.New("no owner was found for some range among the nodes that are not cordoned: uncordon one, and ask again")

// place is Place for a request that has been checked. It ignores Drained.
func place(req Request) (Target, error) {
	settings := req.Ring.Settings()
	ns := newNodeSet(req.Nodes)
	ns.stop = req.Stop
	ns.cordon(req.Cordoned)
	var target Target
	switch {
	case ns.stopped():
	case req.onlyReplaces():
		target = placeHeirs(req, ns)
	case settings.Placement == ring.Nginx:
		target = placeAdopted(req, ns, nginxPoints(req.Nodes))
	case settings.Placement == ring.Ketama:
		target = placeAdopted(req, ns, ketamaPoints(req.Nodes))
	case settings.Placement == ring.Tokens:
		target = placeTokens(req, ns)
	default:
		if settings.BalanceBy == ring.ByLoad && req.Load != nil {
			if err := checkLoad(req.Load, settings.Partitions); err != nil {
				return Target{}, err
			}
		}
		target = placeBalanced(req, ns, false)
		if !ns.stopped() && ns.breaksConstraints(req, target.Ranges, true) {
			target = placeBalanced(req, ns, true)
			target.Constrained = true
		}
	}
	if ns.stopped() {
		return Target{}, ErrStopped
	}
	if len(req.Nodes) < req.Replicas {
		target.Notes = append(target.Notes, fmt.Sprintf("ranges have %d of %d replicas until more nodes join", len(req.Nodes), req.Replicas))
	}
	if target.Constrained {
		target.Notes = append(target.Notes, "nodes that are down hold some ranges back; a later transition restores the placement")
	}
	return target, nil
}

func placeAdopted(req Request, ns *nodeSet, points []point) Target {
	ranges := ns.pointRanges(points, 1)
	return Target{Ranges: ranges, Least: ns.leastByShare(req.Ring, ranges)}
}

// breaksConstraints reports whether a target changes a pinned range, gives a
// down node a range, or keeps a down owner where one that is up was dropped for it.
// If the placement is free to order the owners, making a down node the primary
// counts too.
func (ns *nodeSet) breaksConstraints(req Request, target []ring.Range, freeOrder bool) bool {
	if ns.numUp == len(ns.nodes) && len(req.Pinned) == 0 {
		return false
	}
	var remaining []int32
	for before, after := range req.Ring.Zip(target) {
		if slices.Equal(before.Owners, after.Owners) {
			continue
		}
		if req.Pinned.Overlaps(before.Span) {
			return true
		}
		remaining = ns.appendWanted(remaining[:0], before.Owners)
		if len(remaining) == 0 && ns.numUp == 0 {
			continue // a down owner is better than none
		}
		kept := ns.dropDownOwners(remaining, req.Replicas)
		for at, id := range after.Owners {
			v := ns.index[id]
			if !ns.isDown(v) {
				continue
			}
			if !slices.Contains(kept, v) {
				return true
			}
			becomesPrimary := at == 0 && v != kept[0]
			if freeOrder && becomesPrimary {
				return true
			}
		}
	}
	return false
}
