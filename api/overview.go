package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

const (
	numSectors = 360
	maxFlows   = 8
)

type overviewInput struct {
	InRing
	When
	Node string `query:"node" doc:"Say how much of each sector this node has."`
}

func (s *server) overview(ctx context.Context, in *overviewInput) (*reply[wire.Overview], error) {
	view := coordinator.View[wire.Overview]{
		Name: "overview " + in.Node,
		Of:   func(r *ring.Ring) wire.Overview { return overviewOf(r, in.Node) },
	}
	overview, err := view.Read(ctx, s.coordinator, in.Ring, coordinator.When(in.When))
	if err == nil && in.When == (When{}) {
		s.addLatest(&overview.Ring)
		if slices.ContainsFunc(overview.Ring.Nodes, func(n wire.Node) bool { return n.Drained }) {
			overview.Outlooks = withTargets(slices.Clone(overview.Outlooks), overview.Ring)
		}
	}
	return answer(overview, err)
}

func overviewOf(r *ring.Ring, chosen string) wire.Overview {
	flows, movingRanges := flowsOf(r)
	shown := min(len(flows), maxFlows)
	described := describeEpoch(r)
	return wire.Overview{
		Ring:         described,
		Ranges:       r.NumRanges(),
		MovingRanges: movingRanges,
		Outlooks:     withTargets(outlooksOf(r), described),
		Flows:        flows[:shown],
		MoreFlows:    len(flows) - shown,
		Sectors:      sectorsOf(r, chosen),
	}
}

func outlooksOf(r *ring.Ring) []wire.Outlook {
	after := map[string]float64{}
	for rg := range r.All() {
		for _, id := range rg.Final() {
			after[id] += rg.Fraction()
		}
	}
	outlooks := make([]wire.Outlook, r.NumNodes())
	for i, n := range r.Nodes() {
		outlooks[i] = wire.Outlook{After: min(after[n.ID], 1)} // a sum of fractions can round to over 1
	}
	return outlooks
}

// withTargets fills in the share that each node should have.
func withTargets(outlooks []wire.Outlook, r wire.Ring) []wire.Outlook {
	var holders []ring.Node
	for _, n := range r.Nodes {
		if n.State != ring.Leaving && !n.Drained {
			holders = append(holders, n.Node)
		}
	}
	targets := map[string]float64{}
	for i, share := range placement.FairShares(holders, r.Replicas) {
		targets[holders[i].ID] = share
	}
	for i, n := range r.Nodes {
		outlooks[i].Target = targets[n.ID]
	}
	return outlooks
}

// flowsOf pairs each moving range's outgoing owners with its incoming ones, largest flow first.
func flowsOf(r *ring.Ring) (flows []wire.Flow, movingRanges int) {
	type pair struct{ from, to string }
	shares := map[pair]float64{}
	for rg := range r.All() {
		if !rg.Moving {
			continue
		}
		movingRanges++
		outgoing := without(rg.Owners, rg.Next)
		incoming := without(rg.Next, rg.Owners)
		for i := range max(len(outgoing), len(incoming)) {
			shares[pair{idAt(outgoing, i), idAt(incoming, i)}] += rg.Fraction()
		}
	}
	flows = make([]wire.Flow, 0, len(shares))
	for nodes, share := range shares {
		flows = append(flows, wire.Flow{From: nodes.from, To: nodes.to, Share: share})
	}
	slices.SortFunc(flows, func(a, b wire.Flow) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	return flows, movingRanges
}

func without(ids, others []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(others, id) })
}

// idAt is empty past the end of the list, where a replica is only added or only dropped.
func idAt(ids []string, i int) string {
	if i < len(ids) {
		return ids[i]
	}
	return ""
}

func sectorsOf(r *ring.Ring, chosen string) []wire.Sector {
	index := map[string]int{}
	down := map[string]bool{}
	for i, n := range r.Nodes() {
		index[n.ID] = i
		if !n.Up {
			down[n.ID] = true
		}
	}
	sectors := make([]wire.Sector, numSectors)
	for i := range sectors {
		span := ring.PartitionSpan(i, numSectors)
		middle := span.First + (span.Last-span.First)/2
		sector := wire.Sector{Owners: []int{}}
		for _, id := range r.RangeOf(middle).Readers(r.Phase()) {
			sector.Owners = append(sector.Owners, index[id])
		}
		for rg := range r.Within(span) {
			part := rg.Fraction() * numSectors
			if rg.Moving {
				sector.Moving += part
			}
			if slices.ContainsFunc(rg.Readers(r.Phase()), func(id string) bool { return down[id] }) {
				sector.Down += part
			}
			if slices.Contains(rg.Owners, chosen) || slices.Contains(rg.Next, chosen) {
				sector.Chosen += part
			}
		}
		sectors[i] = sector
	}
	return sectors
}
