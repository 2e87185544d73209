package placement

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
)

// placeBalanced computes the target of a balanced ring in five steps:
//
//  1. Work out how many partitions each node should own (quota.go).
//  2. Give every partition enough owners, spread over the zones (spread.go).
//  3. Bring each node to its quota with the fewest copies (flow.go).
//  4. Even out the primaries by reordering owners (flow.go again).
//  5. On a ring that is balanced by load, move hot partitions (loadmodel.go).
//
// Steps 2 and 3 choose, among equally good moves, those that keep the ranges few (coalesce.go).
//
// It heeds down nodes and pinned ranges only if it is constrained.
func placeBalanced(req Request, ns *nodeSet, constrained bool) Target {
	l := newLayout(req, ns, constrained)
	fair := ns.fairQuotas(l.partitions, l.replicas)
	quotas, primaryBias := fair, noBias(len(fair))
	byLoad := req.Ring.Settings().BalanceBy == ring.ByLoad
	if byLoad && !req.Midway {
		quotas, primaryBias = l.inheritedQuotas(req, fair)
	}
	if len(l.cordoned) > 0 {
		quotas = l.quotasAroundCordons(req, quotas)
	}
	if slices.Contains(l.canReceive, false) {
		quotas = l.quotasAmongReceivers(quotas)
	}
	counts := newBounds(quotas, 0)
	ns.wantWithinZones(counts, l.count, l.partitions, l.replicas)
	hadOwners := len(l.blocks[0].oldOwners) > 0
	primaries := newBounds(l.primaryQuotas(counts.unrounded(counts.want), primaryBias), 0)
	if hadOwners {
		loosenLarge(primaries)
	}

	allDown := constrained && ns.numUp == 0
	l.spreadOwners(counts, primaries, allDown)
	if ns.stopped() {
		return Target{} // blocks may lack owners
	}
	required := l.requiredCopies(constrained || len(l.cordoned) > 0)
	if !allDown { // or there is no node to move anything to
		l.newFlow(counts, ofReplicas).run(&primaries)
	}
	if !allDown && l.replicas > 1 {
		l.balancePrimaries(l.primaryQuotas(counts.unrounded(l.count), primaryBias))
	}
	if ns.stopped() {
		return Target{}
	}
	target := Target{Notes: l.weightNotes(fair)}
	if byLoad && req.Load != nil && !allDown {
		target.Notes = append(target.Notes, l.balanceLoad(req, fair)...)
	}
	target.Ranges = l.ranges()
	if hadOwners && sum(l.count) > 0 {
		target.Least = float64(l.leastCopies(counts, required)) / float64(sum(l.count))
	}
	return target
}

// fairQuotas are the quotas by weight, when every node can be given partitions.
func (ns *nodeSet) fairQuotas(partitions, replicas int) []float64 {
	return ns.quotas(ns.weights(), slices.Repeat([]float64{float64(partitions)}, len(ns.nodes)), partitions, replicas)
}

// quotasAmongReceivers shares out among the others what down or cordoned nodes cannot be given.
func (l *layout) quotasAmongReceivers(quotas []float64) []float64 {
	limits := slices.Repeat([]float64{float64(l.partitions)}, len(quotas))
	for v, canReceive := range l.canReceive {
		if !canReceive {
			limits[v] = float64(l.count[v])
		}
	}
	return l.quotas(quotas, limits, l.partitions, l.replicas)
}

// noBias is the bias with which every node is the primary of the same fraction
// of its partitions.
func noBias(nodes int) []float64 { return slices.Repeat([]float64{1}, nodes) }

// primaryQuotas says of how many partitions each node should be the primary: in
// proportion to its count times its bias, and never of more than it owns.
func (l *layout) primaryQuotas(counts, bias []float64) []float64 {
	quotaAt := func(v int, scale float64) float64 {
		return min(scale*(bias[v]*counts[v]), counts[v])
	}
	scale := bisect(float64(l.partitions), func(scale float64) (total float64) {
		for v := range counts {
			total += quotaAt(v, scale)
		}
		return total
	})
	quotas := make([]float64, len(counts))
	for v := range quotas {
		quotas[v] = quotaAt(v, scale)
	}
	return quotas
}

// primarySlack is how far a node's primaries may be from their quota, once that is rounded.
const primarySlack = 1

// loosenLarge adds primarySlack to the bounds of nodes with so many primaries that it hardly
// shows in their load. A change then need not cut a piece of first places for every node.
func loosenLarge(primaries bounds) {
	const large = 32
	for v, quota := range primaries.quota {
		if quota >= large {
			primaries.low[v] -= primarySlack
			primaries.high[v] += primarySlack
		}
	}
}

// balancePrimaries brings each node's primaries to within two of its quota. It gets
// no closer, since each reordering may cut a block.
func (l *layout) balancePrimaries(quotas []float64) {
	near := newBounds(quotas, primarySlack)
	if near.contain(l.primaries) {
		return
	}
	for i := range l.blocks {
		b := &l.blocks[i]
		b.changing = !slices.Equal(b.owners, b.oldOwners)
	}
	order := near.wantNearest(l.primaries)
	near.adjust(order, sum(l.primaries)-sum(near.want), nil)
	l.newFlow(near, ofPrimaries).run(nil)
}

// weightNotes names the zones and nodes whose quota is not their share by weight.
func (l *layout) weightNotes(quotas []float64) (notes []string) {
	const mostZonesNamed = 5
	totalWeight, allReplicas := sum(l.weights()), float64(l.partitions*l.replicas)
	fewest, most := l.zoneLimits(l.replicas)
	var zones, nodes []string
	for z, members := range l.zones {
		var zoneShare, zoneQuota float64
		for _, v := range members {
			share := l.nodes[v].Weight / totalWeight
			zoneShare += share
			zoneQuota += quotas[v]
			if share*allReplicas > float64(l.partitions)+0.5 {
				nodes = append(nodes, fmt.Sprintf("%q", l.nodes[v].ID))
			}
		}
		name := l.nodes[members[0]].Zone
		atLimit := math.Abs(zoneQuota-float64(fewest[z]*l.partitions)) < 0.5 || math.Abs(zoneQuota-float64(most[z]*l.partitions)) < 0.5
		missesShare := math.Abs(zoneQuota-zoneShare*allReplicas) >= 1
		if name != "" && len(l.zones) > 1 && atLimit && missesShare {
			zones = append(zones, fmt.Sprintf("zone %q has %.2f%% of the weight and gets %.2f%% of the replicas", name, 100*zoneShare, 100*zoneQuota/allReplicas))
		}
	}
	if len(zones) > 0 {
		notes = append(notes, "spreading replicas over zones makes the weights unreachable: "+strings.Join(zones[:min(len(zones), mostZonesNamed)], "; "))
	}
	if len(nodes) > 0 {
		notes = append(notes, "a node holds at most one replica of a partition, which is less than the weight of "+strings.Join(nodes, ", ")+" asks for")
	}
	return notes
}
