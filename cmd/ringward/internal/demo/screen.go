package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/ring"
)

// style is a colour or a weight, as the number in a terminal's escape sequence.
type style string

const (
	plain  style = "0"
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// Escape sequences for the panel.
const (
	cursorUpFormat = "\r\x1b[%dA" // to the start of a line further up
	eraseBelow     = "\x1b[J"
	wrappingOff    = "\x1b[?7l"
	wrappingOn     = "\x1b[?7h"
)

const (
	barWidth       = 40
	redrawInterval = 100 * time.Millisecond
)

// screen prints a line for each epoch. On a terminal it also keeps a panel below
// them, with a bar for each node and the counts of the traffic.
type screen struct {
	out          io.Writer
	terminal     bool
	onWriteError context.CancelCauseFunc
	closing      chan struct{}
	redrawing    sync.WaitGroup

	mu   sync.Mutex
	ring *ring.Ring
	// traffic is nil while the panel is hidden.
	traffic *workload.Workload
	// panelLines is the height of the panel that is on the terminal.
	panelLines int
}

func newScreen(config Config, onWriteError context.CancelCauseFunc) *screen {
	s := &screen{out: config.Out, terminal: config.Terminal, onWriteError: onWriteError, closing: make(chan struct{})}
	if s.terminal {
		s.redrawing.Go(s.keepRedrawing)
	}
	return s
}

func (s *screen) keepRedrawing() {
	ticks := time.Tick(redrawInterval)
	for {
		select {
		case <-ticks:
			s.redraw()
		case <-s.closing:
			return
		}
	}
}

func (s *screen) close() {
	close(s.closing)
	s.redrawing.Wait()
	s.hidePanel()
	s.redraw()
}

func (s *screen) showPanel(traffic *workload.Workload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.traffic = traffic
}

func (s *screen) hidePanel() { s.showPanel(nil) }

func (s *screen) say(look style, format string, args ...any) {
	s.print(s.paint(look, fmt.Sprintf(format, args...)) + "\n")
}

func (s *screen) heading(title string) { s.print("\n" + s.paint(bold, title) + "\n") }

// showEpoch prints a line with the phase, and each node's share.
func (s *screen) showEpoch(r *ring.Ring) {
	s.mu.Lock()
	s.ring = r
	s.mu.Unlock()
	if r.NumNodes() == 0 {
		return
	}
	phaseLook := yellow
	if r.Phase() == ring.Stable {
		phaseLook = green
	}
	line := s.paint(faint, fmt.Sprintf("  epoch %-3d ", r.Epoch())) + s.paint(phaseLook, fmt.Sprintf("%-8s", r.Phase()))
	for _, n := range r.Nodes() {
		state, look := stateOf(n)
		text := fmt.Sprintf("%s %3.0f%% %s", n.ID, 100*r.Share(n.ID), state)
		line += "  " + s.paint(look, strings.TrimSpace(text))
	}
	s.print(line + "\n")
}

// stateOf returns "" for a node that is up and active.
func stateOf(n ring.Node) (string, style) {
	switch {
	case !n.Up:
		return "down", red
	case n.State != ring.Active:
		return string(n.State), yellow
	}
	return "", plain
}

func (s *screen) paint(look style, text string) string {
	if !s.terminal || look == plain {
		return text
	}
	return "\x1b[" + string(look) + "m" + text + "\x1b[0m"
}

func (s *screen) redraw() { s.print("") }

// print erases the panel, prints whole lines, and draws the panel again below them.
func (s *screen) print(lines string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var text string
	if s.panelLines > 0 {
		text = fmt.Sprintf(cursorUpFormat, s.panelLines) + eraseBelow
		s.panelLines = 0
	}
	text += lines
	if s.terminal && s.traffic != nil {
		panel := s.panel()
		s.panelLines = strings.Count(panel, "\n")
		// With wrapping off, the panel has the same height in a narrow window.
		text += wrappingOff + panel + wrappingOn
	}
	if _, err := io.WriteString(s.out, text); err != nil {
		s.onWriteError(err)
	}
}

func (s *screen) panel() string {
	panel := "\n"
	for _, n := range s.ring.Nodes() {
		state, look := stateOf(n)
		if look == plain {
			look = cyan
		}
		filled := int(math.Round(barWidth * s.ring.Share(n.ID)))
		bar := s.paint(look, strings.Repeat("█", filled)) + s.paint(faint, strings.Repeat("░", barWidth-filled))
		panel += fmt.Sprintf("  %s %s %s\n", n.ID, bar, state)
	}
	stats := s.traffic.Stats()
	return panel + fmt.Sprintf("  %s writes  %s reads  %s failed  %s stale\n",
		count(stats.Writes), count(stats.Reads), count(stats.Failed), count(stats.Stale))
}
