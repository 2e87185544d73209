package main

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring/change"
)

// mostRows is where a list that is not the point of a command is cut short.
const mostRows = 12

// printPlan only prints: the coordinator has worked out all that it says.
func printPlan(w io.Writer, name string, plan change.Plan) error {
	say(w, "Plan for ring %s at epoch %d: %s", name, plan.Epoch, plan.Summary)
	effects := map[string][]string{}
	for _, effect := range plan.Effects {
		if effect.Node == "" {
			say(w, "%s", effect.Text)
		} else {
			effects[effect.Node] = append(effects[effect.Node], effect.Text)
		}
	}
	if err := printShares(w, plan.Nodes, effects); err != nil {
		return err
	}
	if plan.Moved > 0 {
		say(w, "Moves %s of all replicas; the least possible is %s.", percent(plan.Moved), percent(plan.Least))
	}
	for _, id := range plan.NotMembers {
		say(w, "Note: %s is not a member.", id)
	}
	if plan.UnderWay != 0 {
		say(w, "Change %d does this already.", plan.UnderWay)
	}
	for _, note := range plan.Notes {
		if note != plan.Refusal { // that is the command's error
			say(w, "Note: %s", note)
		}
	}
	for _, wait := range plan.WaitingOn {
		say(w, "Will wait: %s", wait.Why)
	}
	return printRisk(w, plan)
}

// reportDryRun shows a plan, and fails if the change would be refused.
func (c *call) reportDryRun(name string, plan change.Plan) error {
	err := report(c, plan, nil, func(w io.Writer) error {
		err := printPlan(w, name, plan)
		if plan.NothingToDo {
			say(w, "Nothing to do: ring %s is already so.", name)
		}
		say(w, "This was a dry run: nothing was changed.")
		return err
	})
	return cmp.Or(err, refusalOf(plan))
}

func refusalOf(plan change.Plan) error {
	if plan.Refusal == "" {
		return nil
	}
	return errors.New(plan.Refusal)
}

func printRisk(w io.Writer, plan change.Plan) error {
	if len(plan.AtRisk) == 0 {
		return nil
	}
	say(w, "At risk: the data of %s of the keys, in %s.", percent(change.SpansOf(plan.AtRisk).Fraction()), counted(len(plan.AtRisk), "range"))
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
func printShares(w io.Writer, shares []change.Share, effects map[string][]string) error {
	if !slices.ContainsFunc(shares, func(s change.Share) bool { return percent(s.Before) != percent(s.After) }) {
		shares = slices.DeleteFunc(slices.Clone(shares), func(s change.Share) bool { return effects[s.ID] == nil })
	}
	if len(shares) == 0 {
		return nil
	}
	t := newTable(w, "NODE", "BEFORE", "AFTER", "CHANGE")
	hidden, most := 0, 0.0
	for _, share := range shares {
		if effects[share.ID] == nil && len(shares) > len(effects)+mostRows {
			hidden, most = hidden+1, max(most, share.After-share.Before, share.Before-share.After)
			continue
		}
		t.row(share.ID, percent(share.Before), percent(share.After), strings.Join(effects[share.ID], ", "))
	}
	err := t.flush()
	if hidden > 0 {
		say(w, "and %d other nodes; the largest change among them is %s.", hidden, percent(most))
	}
	return err
}
