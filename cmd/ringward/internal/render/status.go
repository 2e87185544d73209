package render

import (
	"io"
	"slices"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Status shows what is wrong with a ring, its open changes, its nodes, and the
// changes that have ended. The changes are given newest first.
func Status(w io.Writer, r wire.Ring, changes []change.Status) error {
	var running, pending, ended []change.Status
	for _, status := range changes {
		switch {
		case status.State.Ended():
			ended = append(ended, status)
		case status.State == change.Running:
			running = append(running, status)
		default:
			pending = append(pending, status)
		}
	}
	slices.Reverse(running)
	slices.Reverse(pending)

	availability(w, r.Report)
	headline(w, r)
	warnings(w, r)
	exceptions(w, r.Exceptions)
	openChanges(w, slices.Concat(running, pending))
	if err := notableNodes(w, r); err != nil {
		return err
	}
	return endedChanges(w, ended)
}

// Change shows one change, and what it waits for.
func Change(w io.Writer, status change.Status) {
	output.Line(w, "Change %d is %s: %s", status.ID, status.State, status.Summary)
	asked := output.Duration(time.Since(status.Asked)) + " ago"
	if status.By != "" {
		asked += " by " + status.By
	}
	if status.Reason != "" {
		asked += ": " + status.Reason
	}
	output.Line(w, "  asked %s", asked)
	if status.HeldUp != nil {
		output.Line(w, "  %s: %s", status.HeldUp.Title, status.HeldUp.Why)
	}
	if status.TakingBack != "" {
		output.Line(w, "  being taken back: %s", status.TakingBack)
	}
	if status.Progress != nil {
		output.Line(w, "  %s", status.Progress.InWords())
	}
	for _, wait := range status.WaitingOn {
		output.Line(w, "  waiting: %s", waitText(wait))
	}
	if status.Error != "" {
		output.Line(w, "  error: %s", status.Error)
	}
}

// warnings has a line for each thing that scripts look for. The advice is with the availability.
func warnings(w io.Writer, r wire.Ring) {
	hasMembers := len(r.Nodes) > 0
	down := downNodes(r)
	switch {
	case !hasMembers:
		output.Line(w, "It has no members.")
	case len(down) > 0:
		output.Line(w, "DOWN: %d of %s: %s.", len(down), output.Count(len(r.Nodes), "node"), change.Some(down))
	default:
		output.Line(w, "%s, none down.", output.Count(len(r.Nodes), "node"))
	}
	if r.StoreFull != "" {
		output.Line(w, "FULL: %s.", r.StoreFull)
	}
	if r.BackupProblem != "" {
		output.Line(w, "BACKUPS: %s.", r.BackupProblem)
	}
	if hasMembers && r.ShortOfReplicas > 0 {
		output.Line(w, "SHORT: %s of the keys have fewer than %d replicas.", output.Percent(r.ShortOfReplicas), r.Replicas)
	}
	if hasMembers && r.Unwritable > 0 {
		output.Line(w, "NO WRITES: %s of the keys have too few owners for a write to succeed.", output.Percent(r.Unwritable))
	}
	if r.Hold != "" {
		output.Line(w, "HELD: %s.", r.Hold)
	}
}

// waitText adds when a wait ends, in the user's zone.
func waitText(wait change.Wait) string {
	if wait.Until.IsZero() {
		return wait.Why
	}
	return wait.Why + ", until " + output.Time(wait.Until)
}

func openChanges(w io.Writer, open []change.Status) {
	for i, status := range firstRows(open) {
		// One transition carries all running changes, so they all wait for the same.
		if i > 0 && status.State == change.Running {
			status.WaitingOn = nil
		}
		output.BlankLine(w)
		Change(w, status)
	}
	if len(open) > MaxRows {
		output.Line(w, "and %d more open changes, which --json lists.", len(open)-MaxRows)
	}
}

// notableNodes shows all nodes of a small ring. Of a large one, it shows those that
// are down, joining or leaving.
func notableNodes(w io.Writer, r wire.Ring) error {
	nodes := r.Nodes
	if len(nodes) > MaxRows {
		isOrdinary := func(n wire.Node) bool { return n.Up && n.State == ring.Active }
		nodes = firstRows(slices.DeleteFunc(slices.Clone(nodes), isOrdinary))
	}
	if len(nodes) == 0 {
		return nil
	}
	output.BlankLine(w)
	if err := Nodes(w, nodes); err != nil {
		return err
	}
	if len(nodes) < len(r.Nodes) {
		output.Line(w, "and %d more, which 'ringward ring show %s' lists.", len(r.Nodes)-len(nodes), r.Name)
	}
	return nil
}

func endedChanges(w io.Writer, ended []change.Status) error {
	if len(ended) == 0 {
		return nil
	}
	output.BlankLine(w)
	t := output.NewTable(w, "CHANGE", "ENDED", "STATE", "BY", "WHAT")
	for _, status := range ended {
		what := status.Summary
		if status.Error != "" {
			what += ": " + status.Error
		}
		t.Row(output.Uint(status.ID), output.Time(status.Ended), string(status.State), status.By, what)
	}
	return t.Flush()
}
