package render

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring/change"
)

// ShowRepair prints how far a repair has come, unless a line was printed just before.
func (p *Progress) ShowRepair(repair change.Repair) {
	if time.Since(p.shownAt) < repeatAfter {
		return
	}
	p.line("repair", fmt.Sprintf("%s compared, %s sent", output.Percent(repair.Done), humanize.Bytes(repair.Bytes)))
	p.shownAt = time.Now()
}

// Repair prints a repair, with a line for each node.
func Repair(w io.Writer, repair change.Repair) error {
	if repair.State == change.RepairRunning {
		output.Line(w, "Repair %d is running since %s.", repair.ID, output.Time(repair.Asked))
	} else {
		output.Line(w, "Repair %d is %s, after %s, with %s sent.",
			repair.ID, repair.State, output.Duration(repair.Ended.Sub(repair.Asked)), humanize.Bytes(repair.Bytes))
	}
	if repair.Purged > 0 {
		output.Line(w, "Deletes purged: %d.", repair.Purged)
	}
	if len(repair.Nodes) == 0 {
		return nil
	}
	t := output.NewTable(w, "NODE", "COMPARED", "RECEIVED", "PROBLEM")
	for _, node := range repair.Nodes {
		t.Row(node.ID, output.Percent(node.Done), humanize.Bytes(node.Bytes), node.Problem)
	}
	return t.Flush()
}
