// Package render turns the coordinator's replies into text for people. It never
// calls a coordinator, and works out nothing that a reply does not say.
package render

import (
	"io"
	"math"
	"slices"
	"strings"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring/change"
)

// MaxRows is where a list is cut short, if it is not the point of a command.
const MaxRows = 12

func firstRows[T any](list []T) []T { return list[:min(len(list), MaxRows)] }

// Plan shows all that a change would do. It leaves out a refusal, which is the
// command's error.
func Plan(w io.Writer, ringName string, plan change.Plan) error {
	output.Line(w, "Plan for ring %s at epoch %d: %s", ringName, plan.Epoch, plan.Summary)
	effects := effectsByNode{}
	for _, effect := range plan.Effects {
		if effect.Node == "" {
			output.Line(w, "%s", effect.Text)
		} else {
			effects.add(effect.Node, effect.Text)
		}
	}
	if err := shareTable(w, plan.Nodes, effects); err != nil {
		return err
	}
	if !plan.NothingToDo { // that is said last, as the command's result
		output.Line(w, "%s", plan.Outcome)
	}
	for _, note := range plan.Notes {
		if note != plan.Refusal {
			output.Line(w, "Note: %s", note)
		}
	}
	for _, wait := range plan.WaitingOn {
		output.Line(w, "Will wait: %s", waitText(wait))
	}
	return rangesAtRisk(w, plan.Risk, plan.AtRisk)
}

// DryRun shows a plan that is not going to be carried out.
func DryRun(w io.Writer, ringName string, plan change.Plan) error {
	if err := Plan(w, ringName, plan); err != nil {
		return err
	}
	if plan.NothingToDo {
		output.Line(w, "%s", plan.Outcome)
	}
	output.Line(w, "This was a dry run: nothing was changed.")
	return nil
}

func rangesAtRisk(w io.Writer, risk string, atRisk []change.Assignment) error {
	if len(atRisk) == 0 {
		return nil
	}
	output.Line(w, "%s", risk)
	t := output.NewTable(w, "FIRST", "LAST", "OWNERS")
	for _, rg := range firstRows(atRisk) {
		t.Row(output.Uint(rg.First), output.Uint(rg.Last), output.IDs(rg.Owners))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	if len(atRisk) > MaxRows {
		output.Line(w, "and %d more, which --dry-run --json lists.", len(atRisk)-MaxRows)
	}
	return nil
}

// effectsByNode says in words what happens to each node, such as "leaves".
type effectsByNode map[string][]string

func (e effectsByNode) add(node, text string) { e[node] = append(e[node], text) }

// shareTable has a row for every node that has an effect. The other nodes get rows
// only if shares change and they are few.
func shareTable(w io.Writer, shares []change.Share, effects effectsByNode) error {
	var affected, others []change.Share
	for _, share := range shares {
		if len(effects[share.ID]) > 0 {
			affected = append(affected, share)
		} else {
			others = append(others, share)
		}
	}
	sharesChange := slices.ContainsFunc(shares, visiblyChanges)
	rows := affected
	if sharesChange && len(others) <= MaxRows {
		rows = shares
	}
	if !sharesChange && len(rows) == 0 {
		return nil
	}

	t := output.NewTable(w, "NODE", "BEFORE", "AFTER", "CHANGE")
	for _, share := range rows {
		t.Row(share.ID, output.Percent(share.Before), output.Percent(share.After), strings.Join(effects[share.ID], ", "))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	if sharesChange && len(others) > MaxRows {
		output.Line(w, "and %d other nodes; the largest change among them is %s.", len(others), output.Percent(largestChange(others)))
	}
	return nil
}

func visiblyChanges(share change.Share) bool {
	return output.Percent(share.Before) != output.Percent(share.After)
}

func largestChange(shares []change.Share) float64 {
	var largest float64
	for _, share := range shares {
		largest = max(largest, math.Abs(share.After-share.Before))
	}
	return largest
}
