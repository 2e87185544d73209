package render

import (
	"io"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
)

// availability says whether every key is served, and if not, why and what to do.
func availability(w io.Writer, report health.Report) {
	availabilityLine(w, report)
	for _, problem := range report.Problems {
		output.Line(w, "  %s", problem.What)
		shown := firstRows(problem.Errors)
		for _, reported := range shown {
			output.Line(w, "    Node %s reports: %s", reported.Node, reported.Error)
		}
		if more := len(problem.Errors) - len(shown); more > 0 {
			output.Line(w, "    and %d more errors, which --json lists.", more)
		}
		output.Line(w, "    %s", problem.Advice)
	}
}

func availabilityLine(w io.Writer, report health.Report) {
	switch {
	case report.Unavailable > 0:
		output.Line(w, "UNAVAILABLE: %s", report.Availability)
	case report.Degraded > 0:
		output.Line(w, "DEGRADED: %s", report.Availability)
	default:
		output.Line(w, "%s", report.Availability)
	}
}

// exceptions shows the members that are down and are not removed, the nodes that
// run and are no members, and a repair that is running.
func exceptions(w io.Writer, e wire.Exceptions) {
	for _, held := range e.HeldBack {
		output.Line(w, "NOT REMOVED: %s: %s.", change.Some(held.Nodes), held.Why)
	}
	shown := firstRows(e.Outside)
	for _, outsider := range shown {
		output.Line(w, "OUTSIDE: node %s %s", outsider.ID, outsider.Why) // it may end in a command
	}
	if more := len(e.Outside) - len(shown) + e.MoreOutside; more > 0 {
		output.Line(w, "and %d more that run outside the ring.", more)
	}
	if e.LastRepair.State == change.RepairRunning {
		output.Line(w, "Repair %d is running: %s compared.", e.LastRepair.ID, output.Percent(e.LastRepair.Done))
	}
}

// Verdict shows whether nodes can stop, and why not.
func Verdict(w io.Writer, verdict health.Verdict) {
	if verdict.Stoppable {
		output.Line(w, "Yes: %s can stop now.", change.Some(verdict.Nodes))
	} else {
		output.Line(w, "No: %s cannot stop now.", change.Some(verdict.Nodes))
	}
	for _, reason := range verdict.Reasons {
		output.Line(w, "  %s", reason)
	}
	for _, note := range verdict.Notes {
		output.Line(w, "  %s", note)
	}
}
