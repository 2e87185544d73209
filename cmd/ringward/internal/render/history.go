package render

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// History shows one row for each entry.
func History(w io.Writer, entries []change.Entry) error {
	t := output.NewTable(w, "EPOCH", "TIME", "BY", "MOVED", "ANNOUNCE", "TRANSFER", "CUTOVER", "WHAT", "REASON")
	for _, e := range entries {
		moved := ""
		if e.Moved > 0 && e.Aborted == "" {
			moved = output.Percent(e.Moved)
		}
		what := e.What
		if e.Stage != "" {
			what = e.Stage + ": " + what
		}
		by, reason := whoAndWhy(e)
		t.Row(output.Uint(e.Epoch), output.Time(e.Time), by, moved,
			phaseLength(e.Took.Announce), phaseLength(e.Took.Transfer), phaseLength(e.Took.Cutover), what, reason)
	}
	return t.Flush()
}

// Epoch shows one entry on a line of its own.
func Epoch(w io.Writer, e change.Entry) {
	what := e.What
	by, reason := whoAndWhy(e)
	if by != "" {
		what += ", by " + by
	}
	if reason != "" {
		what += ": " + reason
	}
	output.Line(w, "%s  epoch %-4d %-8s  %s", output.Time(e.Time), e.Epoch, e.Phase, what)
}

// Tenures shows all the owners that a key has had, newest first.
func Tenures(w io.Writer, tenures wire.Tenures) error {
	t := output.NewTable(w, "EPOCH", "FROM", "UNTIL", "OWNERS")
	until := "now"
	for _, tenure := range tenures.Tenures {
		since := output.Time(tenure.Since)
		from := since
		if tenure.AtLeast {
			from = "at least since " + since
		}
		t.Row(output.Uint(tenure.Epoch), from, until, output.IDs(tenure.Owners))
		until = since
	}
	return t.Flush()
}

func phaseLength(d ring.Duration) string {
	if d == 0 {
		return ""
	}
	return output.Duration(time.Duration(d))
}

// whoAndWhy says who asked for the changes of an epoch, and for what reasons.
func whoAndWhy(e change.Entry) (by, reason string) {
	var callers, reasons []string
	for _, cause := range e.Changes {
		callers = appendIfNew(callers, cause.By)
		reasons = appendIfNew(reasons, cause.Reason)
	}
	return change.Some(callers), strings.Join(reasons, "; ")
}

func appendIfNew(list []string, text string) []string {
	if text == "" || slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}
