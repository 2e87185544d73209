package render

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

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
