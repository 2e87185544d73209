package placement

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
)

// placeBalanced spreads each partition over the zones, then brings each node to
// its quota with the fewest copies, then evens out the primaries.
func placeBalanced(req Request, f *fleet, careful bool) Target {
	p := newPlan(req, f, careful)
	fair := f.fairQuotas(p.partitions, p.replicas)
	quotas, lean := fair, slices.Repeat([]float64{1}, len(fair))
	byLoad := req.Ring.Settings().BalanceBy == ring.ByLoad
	if byLoad {
		quotas, lean = p.inheritedQuotas(req, fair)
	}
	if slices.Contains(p.open, false) {
		quotas = p.quotasWhileDown(quotas)
	}
	counts := newBounds(quotas, 0)
	f.aimByZone(counts, p.count, p.partitions, p.replicas)
	leads := newBounds(p.primaryQuotas(counts.want, lean), 0)

	stranded := careful && f.up == 0
	p.repair(counts.want, leads, stranded)
	forced := p.forced(careful)
	switch {
	case stranded:
	case p.replicas == 1:
		p.newFlow(counts, false).run(nil, false)
	default:
		p.newFlow(counts, false).run(&leads, false)
		p.balancePrimaries(p.primaryQuotas(p.count, lean))
	}
	target := Target{Notes: p.weightNotes(fair)}
	if byLoad && req.Load != nil && !stranded {
		target.Notes = append(target.Notes, p.balanceLoad(req, fair)...)
	}
	target.Ranges = p.ranges()
	if sum(p.count) > 0 && len(p.blocks[0].was) > 0 {
		target.Least = float64(p.least(counts, forced)) / float64(sum(p.count))
	}
	return target
}

// fairQuotas are the quotas by weight, when every node can take its own.
func (f *fleet) fairQuotas(partitions, replicas int) []float64 {
	return f.quotas(f.weights(), slices.Repeat([]float64{float64(partitions)}, len(f.nodes)), partitions, replicas)
}

// quotasWhileDown shares out among the others what down nodes cannot take.
func (p *plan) quotasWhileDown(quotas []float64) []float64 {
	limits := slices.Repeat([]float64{float64(p.partitions)}, len(quotas))
	for v, open := range p.open {
		if !open {
			limits[v] = float64(p.count[v])
		}
	}
	return p.quotas(quotas, limits, p.partitions, p.replicas)
}

// primaryQuotas shares the partitions out in proportion to counts times lean.
func (p *plan) primaryQuotas(counts []int, lean []float64) []float64 {
	share := func(v int, scale float64) float64 { return min(scale*(lean[v]*float64(counts[v])), float64(counts[v])) }
	scale := solve(float64(p.partitions), func(scale float64) (total float64) {
		for v := range counts {
			total += share(v, scale)
		}
		return total
	})
	quotas := make([]float64, len(counts))
	for v := range quotas {
		quotas[v] = share(v, scale)
	}
	return quotas
}

// balancePrimaries brings each node's primaries to within two of its quota. It
// gets closer where that only reorders blocks that change anyway.
func (p *plan) balancePrimaries(quotas []float64) {
	for i := range p.blocks {
		b := &p.blocks[i]
		b.touched = !slices.Equal(b.owners, b.was)
	}
	near := newBounds(quotas, 1)
	for _, b := range []bounds{newBounds(quotas, 0), near} {
		if near.hold(p.leads) {
			return
		}
		order := b.aim(p.leads)
		b.adjust(order, sum(p.leads)-sum(b.want), nil)
		p.newFlow(b, true).run(nil, !slices.Equal(b.high, near.high))
	}
}

// weightNotes names the zones and nodes whose quota is not their share by weight.
func (p *plan) weightNotes(quotas []float64) (notes []string) {
	const named = 5
	weight, all := sum(p.weights()), float64(p.partitions*p.replicas)
	fewest, most := p.zoneLimits(p.replicas)
	var zones, nodes []string
	for z, members := range p.zones {
		var due, gets float64
		for _, v := range members {
			share := p.nodes[v].Weight / weight
			if due, gets = due+share, gets+quotas[v]; share*all > float64(p.partitions)+0.5 {
				nodes = append(nodes, fmt.Sprintf("%q", p.nodes[v].ID))
			}
		}
		atLimit := math.Abs(gets-float64(fewest[z]*p.partitions)) < 0.5 || math.Abs(gets-float64(most[z]*p.partitions)) < 0.5
		if name := p.nodes[members[0]].Zone; name != "" && len(p.zones) > 1 && atLimit && math.Abs(gets-due*all) >= 1 {
			zones = append(zones, fmt.Sprintf("zone %q has %.2f%% of the weight and gets %.2f%% of the replicas", name, 100*due, 100*gets/all))
		}
	}
	if len(zones) > 0 {
		notes = append(notes, "spreading replicas over zones makes the weights unreachable: "+strings.Join(zones[:min(len(zones), named)], "; "))
	}
	if len(nodes) > 0 {
		notes = append(notes, "a node holds at most one replica of a partition, which is less than the weight of "+strings.Join(nodes, ", ")+" asks for")
	}
	return notes
}
