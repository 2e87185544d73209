package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// mostRows is where a list that is not the point of a command is cut short.
const mostRows = 12

func printPlan(w io.Writer, r wire.Ring, batch change.Batch, plan change.Plan) error {
	say(w, "Plan for ring %s at epoch %d: %s", r.Name, plan.Epoch, batch.Summary())
	effects := effectsOf(r, batch, plan)
	if err := printShares(w, plan.Nodes, effects); err != nil {
		return err
	}
	if plan.Moved > 0 && len(r.Nodes) > 0 {
		say(w, "Moves %s of all replicas; the least possible is %s.", percent(plan.Moved), percent(plan.Least))
	}
	for _, id := range batch.Leave {
		if effects[id] == "" {
			say(w, "Note: %s is not a member.", id)
		}
	}
	for _, note := range plan.Notes {
		say(w, "Note: %s", note)
	}
	for _, wait := range plan.WaitingOn {
		say(w, "Will wait: %s", wait.Why)
	}
	if len(plan.AtRisk) == 0 {
		return nil
	}
	say(w, "At risk: the data of %s of the keys, in %s.", percent(spansOf(plan.AtRisk).Fraction()), counted(len(plan.AtRisk), "range"))
	t := newTable(w, "FIRST", "LAST", "OWNERS")
	for _, risk := range plan.AtRisk[:min(len(plan.AtRisk), mostRows)] {
		t.row(decimal(risk.First), decimal(risk.Last), idList(risk.Owners))
	}
	err := t.flush()
	if more := len(plan.AtRisk) - mostRows; more > 0 {
		say(w, "and %d more, which --dry-run --json lists.", more)
	}
	return err
}

// printShares shows every node that has an effect, and the others while they are few.
func printShares(w io.Writer, shares []change.Share, effects map[string]string) error {
	if len(shares) == 0 {
		return nil
	}
	t := newTable(w, "NODE", "BEFORE", "AFTER", "CHANGE")
	hidden, most := 0, 0.0
	for _, share := range shares {
		if effects[share.ID] == "" && len(shares) > len(effects)+mostRows {
			hidden, most = hidden+1, max(most, share.After-share.Before, share.Before-share.After)
			continue
		}
		t.row(share.ID, percent(share.Before), percent(share.After), effects[share.ID])
	}
	err := t.flush()
	if hidden > 0 {
		say(w, "and %d other nodes, whose shares change by at most %s.", hidden, percent(most))
	}
	return err
}

// effectsOf says in words what a batch does to each node that it concerns.
func effectsOf(r wire.Ring, batch change.Batch, plan change.Plan) map[string]string {
	members, effects := map[string]ring.Node{}, map[string]string{}
	for _, n := range r.Nodes {
		members[n.ID] = n.Node
	}
	for _, id := range batch.Removals() {
		if _, member := members[id]; member {
			effects[id] = "leaves"
		}
	}
	for _, m := range batch.Members() {
		if n, member := members[m.ID]; !member {
			effects[m.ID] = "joins at " + m.Addr
		} else if words := differences(n, m.Onto(n)); words != "" {
			effects[m.ID] = words
		}
	}
	for _, replacement := range batch.Replace {
		if replacement.Rebuilds() && effects[replacement.Old] == "leaves" {
			effects[replacement.Old] = "is rebuilt, if it lost its disk"
		}
	}
	for _, share := range plan.Nodes {
		if _, member := members[share.ID]; !member && batch.Rollback != 0 {
			effects[share.ID] = "joins"
		} else if batch.Rollback != 0 && share.Before > 0 && share.After == 0 {
			effects[share.ID] = "gives up all"
		}
	}
	return effects
}

func differences(from, to ring.Node) string {
	var words []string
	differ := func(field, from, to string) {
		if from != to {
			words = append(words, fmt.Sprintf("%s %s -> %s", field, cmp.Or(from, "none"), cmp.Or(to, "none")))
		}
	}
	differ("addr", from.Addr, to.Addr)
	differ("zone", from.Zone, to.Zone)
	differ("weight", number(from.Weight), number(to.Weight))
	differ("health", upOrDown(from.Up), upOrDown(to.Up))
	if !slices.Equal(from.Tokens, to.Tokens) {
		words = append(words, "other tokens")
	}
	return strings.Join(words, ", ")
}

func spansOf(assignments []change.Assignment) (spans ring.Spans) {
	for _, a := range slices.SortedFunc(slices.Values(assignments), func(a, b change.Assignment) int { return cmp.Compare(a.First, b.First) }) {
		spans = spans.Add(a.Span)
	}
	return spans
}
