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

func (c *call) printPlan(w io.Writer, name string, batch change.Batch, plan change.Plan) error {
	r, err := c.Ring(c.ctx(), name)
	if err != nil {
		return err
	}
	say(w, "Plan for ring %s at epoch %d: %s", r.Name, plan.Epoch, batch.Summary())
	if batch.Rollback != 0 {
		past, err := c.Epoch(c.ctx(), name, batch.Rollback)
		if err != nil {
			return err
		}
		batch = returnTo(past, r)
	}
	printSettingChanges(w, r, batch)
	effects := effectsOf(r, batch)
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
	if len(plan.WaitingOn) > 0 && len(r.Nodes) == 0 && r.Held == 0 {
		say(w, "Note: servers that do not embed Ringward's node library need a ring created with --handoff timed.")
	}
	return printRisk(w, plan)
}

func printRisk(w io.Writer, plan change.Plan) error {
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
	if !slices.ContainsFunc(shares, func(s change.Share) bool { return percent(s.Before) != percent(s.After) }) {
		shares = slices.DeleteFunc(slices.Clone(shares), func(s change.Share) bool { return effects[s.ID] == "" })
	}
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
		say(w, "and %d other nodes; the largest change among them is %s.", hidden, percent(most))
	}
	return err
}

func printSettingChanges(w io.Writer, r wire.Ring, batch change.Batch) {
	wanted := change.Settings{Replicas: batch.Replicas}
	if batch.Settings != nil {
		wanted.Tuning = *batch.Settings
	}
	after := settingsOf(wanted.Onto(r.Settings))
	for i, s := range settingsOf(r.Settings) {
		if s.value != after[i].value {
			say(w, "Sets %s from %s to %s.", s.name, s.value, after[i].value)
		}
	}
}

// returnTo puts a rollback in terms of members, for showing only.
func returnTo(past, now wire.Ring) change.Batch {
	batch, stays := change.Batch{Replicas: past.Replicas}, map[string]bool{}
	present := map[string]bool{}
	for _, n := range now.Nodes {
		present[n.ID] = true
	}
	for _, n := range past.Nodes {
		m := change.Member{ID: n.ID, Fields: change.Fields{Zone: &n.Zone, Weight: &n.Weight, Tokens: append([]ring.Token{}, n.Tokens...)}}
		if stays[n.ID] = true; !present[n.ID] {
			m.Addr = n.Addr
		}
		batch.Join = append(batch.Join, m)
	}
	for _, n := range now.Nodes {
		if !stays[n.ID] {
			batch.Leave = append(batch.Leave, n.ID)
		}
	}
	return batch
}

// effectsOf says in words what a batch does to each node that it concerns.
func effectsOf(r wire.Ring, batch change.Batch) map[string]string {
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
