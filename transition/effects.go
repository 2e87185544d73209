package transition

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// effects lists what differs between a ring and what is wanted of it: first
// the settings, then the nodes by id.
func effects(r *ring.Ring, w *wanted, rebuilt map[string]bool) []change.Effect {
	list := settingEffects(r.Settings(), w.settings)
	if r.NumNodes() > 0 && len(w.nodes) == 0 {
		list = append(list, change.Effect{Kind: change.Empties, Text: "Leaves the ring with no members, so that no key has an owner."})
	}
	everyone := wantedOf(r).nodes
	maps.Copy(everyone, w.nodes)
	for _, id := range slices.Sorted(maps.Keys(everyone)) {
		before, wasMember := r.Node(id)
		after, stays := w.nodes[id]
		heir := w.heirs[id]
		switch {
		case !stays && heir != "":
			list = append(list, change.Effect{Kind: change.Replaced, Node: id, To: heir, Text: "is replaced by " + heir})
		case !stays:
			list = append(list, change.Effect{Kind: change.Leaves, Node: id, Text: "leaves"})
		case !wasMember:
			list = append(list, change.Effect{Kind: change.Joins, Node: id, To: after.Addr, Text: "joins at " + after.Addr})
			list = append(list, joinerEffects(after)...)
		case rebuilt[id]:
			list = append(list, change.Effect{Kind: change.Rebuilt, Node: id, Text: "is rebuilt on its new disk"})
		}
		if rulesOf(w.settings).nodesHoldLeases {
			after.Up = before.Up // the node's lease decides it, and no change does
		}
		if wasMember && stays {
			list = append(list, change.Differences(before, after)...)
		}
	}
	return list
}

// effects lists all that a proposal would do, apart from moving ranges.
func (p *proposal) effects() []change.Effect {
	list := effects(p.from.Ring, p.wanted, p.rebuilt)
	var worst *ring.Range // of those that lose copies, but not all
	for i := range p.ranges {
		rg := &p.ranges[i]
		losesCopies := rg.Moving && len(rg.Next) > 0 && len(rg.Next) < len(rg.Owners)
		if losesCopies && (worst == nil || len(rg.Next) < len(worst.Next)) {
			worst = rg
		}
	}
	if worst == nil {
		return list
	}
	from, to := strconv.Itoa(len(worst.Owners)), strconv.Itoa(len(worst.Next))
	text := fmt.Sprintf("Drops copies: keys that have %s are left with %s.", from, to)
	return append(list, change.Effect{Kind: change.Drops, From: from, To: to, Text: text})
}

// joinerEffects lists the fields in which a new node differs from the defaults.
func joinerEffects(n ring.Node) []change.Effect {
	list := change.Differences(ring.Node{Addr: n.Addr, Weight: 1, Up: true}, n)
	for i := range list {
		effect := &list[i]
		switch effect.Field {
		case "tokens":
			effect.Text = "explicit tokens"
		case "up":
			effect.Text = "down"
		default:
			effect.Text = effect.Field + " " + effect.To
		}
	}
	return list
}

func settingEffects(before, after ring.Settings) []change.Effect {
	list := []change.Effect{}
	add := func(name, from, to string) {
		if from != to {
			list = append(list, change.Effect{Kind: change.Sets, Field: name, From: from, To: to, Text: fmt.Sprintf("Sets %s from %s to %s.", name, from, to)})
		}
	}
	add("replicas", strconv.Itoa(before.Replicas), strconv.Itoa(after.Replicas))
	add("overlap", before.Overlap.String(), after.Overlap.String())
	add("lease_ttl", before.LeaseTTL.String(), after.LeaseTTL.String())
	add("phase_timeout", before.PhaseTimeout.String(), after.PhaseTimeout.String())
	add("evict_after", before.EvictAfter.String(), after.EvictAfter.String())
	add("balance_by", string(before.BalanceBy), string(after.BalanceBy))
	return list
}
