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
	sectors  = 360
	maxFlows = 8
)

func (s *server) overview(ctx context.Context, in *struct {
	InRing
	When
	Node string `query:"node" doc:"Say how much of each sector this node has."`
},
) (*reply[wire.Overview], error) {
	view := coordinator.View[wire.Overview]{Name: "overview " + in.Node, Of: func(r *ring.Ring) wire.Overview { return overviewOf(r, in.Node) }}
	return answer(view.Read(ctx, s.coordinator, in.Ring, coordinator.When(in.When)))
}

func overviewOf(r *ring.Ring, chosen string) wire.Overview {
	out := wire.Overview{Ring: wire.RingOf(r), Ranges: r.NumRanges(), Outlooks: outlooksOf(r), Sectors: sectorsOf(r, chosen)}
	flows, moving := flowsOf(r)
	shown := min(len(flows), maxFlows)
	out.Flows, out.MoreFlows, out.MovingRanges = flows[:shown], len(flows)-shown, moving
	return out
}

func outlooksOf(r *ring.Ring) []wire.Outlook {
	after := map[string]float64{}
	for rg := range r.All() {
		for _, id := range rg.Final() {
			after[id] += rg.Fraction()
		}
	}
	leaving := func(n ring.Node) bool { return n.State == ring.Leaving }
	fair := placement.FairShares(slices.DeleteFunc(r.Nodes(), leaving), r.Settings().Replicas)
	outlooks := make([]wire.Outlook, r.NumNodes())
	for i, n := range r.Nodes() {
		if outlooks[i].After = min(after[n.ID], 1); !leaving(n) {
			outlooks[i].Target, fair = fair[0], fair[1:]
		}
	}
	return outlooks
}

// flowsOf pairs each moving range's outgoing owners with its incoming ones.
func flowsOf(r *ring.Ring) (flows []wire.Flow, movingRanges int) {
	only := func(in, notIn []string) []string {
		return slices.DeleteFunc(slices.Clone(in), func(id string) bool { return slices.Contains(notIn, id) })
	}
	shares := map[[2]string]float64{}
	for rg := range r.All() {
		if !rg.Moving {
			continue
		}
		movingRanges++
		from, to := only(rg.Owners, rg.Next), only(rg.Next, rg.Owners)
		for len(from)+len(to) > 0 {
			var pair [2]string
			from, to = from[copy(pair[:1], from):], to[copy(pair[1:], to):]
			shares[pair] += rg.Fraction()
		}
	}
	flows = make([]wire.Flow, 0, len(shares))
	for pair, share := range shares {
		flows = append(flows, wire.Flow{From: pair[0], To: pair[1], Share: share})
	}
	slices.SortFunc(flows, func(a, b wire.Flow) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	return flows, movingRanges
}

func sectorsOf(r *ring.Ring, chosen string) []wire.Sector {
	index, down := map[string]int{}, map[string]bool{}
	for i, n := range r.Nodes() {
		if index[n.ID] = i; !n.Up {
			down[n.ID] = true
		}
	}
	out := make([]wire.Sector, sectors)
	for i := range out {
		sector, span := &out[i], ring.PartitionSpan(i, sectors)
		sector.Owners = []int{}
		for _, id := range r.RangeOf(span.First + (span.Last-span.First)/2).Readers(r.Phase()) {
			sector.Owners = append(sector.Owners, index[id])
		}
		for rg := range r.Within(span) {
			part := rg.Fraction() * sectors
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
	}
	return out
}
