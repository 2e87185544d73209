package output

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table aligns rows of escaped cells. It prints nothing until Flush.
type Table struct{ w *tabwriter.Writer }

// NewTable starts a table, with a header if one is given.
func NewTable(w io.Writer, header ...string) Table {
	const padding = 2
	t := Table{w: tabwriter.NewWriter(w, 0, 0, padding, ' ', 0)}
	if len(header) > 0 {
		t.Row(header...)
	}
	return t
}

// Row adds a row. An empty cell shows as a dash, so that a script can count columns.
func (t Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if cell == "" {
			cell = "-"
		}
		shown[i] = Escape(cell)
	}
	fmt.Fprintln(t.w, strings.Join(shown, "\t"))
}

// Flush prints the table.
func (t Table) Flush() error { return t.w.Flush() }
