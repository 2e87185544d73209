package render

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring/change"
)

// progressText puts a change's progress in words, such as "41% done, 1.2 GB copied at 50 MB/s, about 35s left".
func progressText(p change.Progress) string {
	parts := []string{fmt.Sprintf("%.0f%% done", math.Floor(100*p.Done))}
	switch {
	case p.Rate > 0:
		parts = append(parts, fmt.Sprintf("%s copied at %s/s", humanize.Bytes(p.Bytes), humanize.Bytes(p.Rate)))
	case p.Bytes > 0:
		parts = append(parts, humanize.Bytes(p.Bytes)+" copied")
	}
	if p.Left > 0 {
		parts = append(parts, "about "+output.Duration(time.Duration(p.Left))+" left")
	}
	if p.Idle > 0 {
		parts = append(parts, "no progress for "+output.Duration(time.Duration(p.Idle)))
	}
	return strings.Join(parts, ", ")
}

// bar is a line at the bottom of a terminal that is drawn again in place.
type bar struct {
	w io.Writer
	// columns returns the terminal's present width.
	columns func() int
	visible bool
}

// newBar returns nil unless w is a terminal that can erase a line.
func newBar(w io.Writer) *bar {
	file, isFile := w.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &bar{w: w, columns: func() int {
		columns, _, err := term.GetSize(int(file.Fd()))
		if err != nil || columns == 0 {
			return 80
		}
		return columns
	}}
}

const eraseLine = "\r\x1b[K"

// draw takes ASCII. It never fills the last column, since a line that wraps cannot be erased.
func (b *bar) draw(fraction float64, text string) {
	const mostCells, fewestCells = 30, 10
	room := b.columns() - 1
	line := text
	if cells := min(mostCells, room-len(text)-len("[] ")); cells >= fewestCells {
		filled := int(min(max(fraction, 0), 1) * float64(cells))
		line = "[" + strings.Repeat("#", filled) + strings.Repeat("-", cells-filled) + "] " + text
	}
	fmt.Fprint(b.w, eraseLine+line[:min(len(line), room)])
	b.visible = true
}

func (b *bar) erase() {
	if b != nil && b.visible {
		fmt.Fprint(b.w, eraseLine)
		b.visible = false
	}
}
