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

// style is the parameter of a terminal's Select Graphic Rendition.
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

const barWidth = 40

// screen prints a line for each epoch. On a terminal it also keeps a panel below
// them, with a bar for each node and the counts of the traffic.
type screen struct {
	out      io.Writer
	terminal bool
	broken   context.CancelCauseFunc
	done     chan struct{}
	redraws  sync.WaitGroup

	mu      sync.Mutex
	ring    *ring.Ring
	traffic *workload.Workload
	height  int // of the panel that is showing
}

// newScreen calls broken if a write fails.
func newScreen(out io.Writer, terminal bool, broken context.CancelCauseFunc) *screen {
	s := &screen{out: out, terminal: terminal, broken: broken, done: make(chan struct{})}
	if terminal {
		s.redraws.Go(func() {
			for ticks := time.Tick(100 * time.Millisecond); ; {
				select {
				case <-ticks:
					s.print("")
				case <-s.done:
					return
				}
			}
		})
	}
	return s
}

func (s *screen) close() {
	close(s.done)
	s.redraws.Wait()
	s.follow(nil)
	s.print("")
}

// follow shows a panel for this traffic, or none.
func (s *screen) follow(traffic *workload.Workload) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.traffic = traffic
}

func (s *screen) say(in style, format string, args ...any) {
	s.print(s.paint(in, fmt.Sprintf(format, args...)) + "\n")
}

func (s *screen) heading(title string) { s.print("\n" + s.paint(bold, title) + "\n") }

func (s *screen) epoch(r *ring.Ring) {
	s.mu.Lock()
	s.ring = r
	s.mu.Unlock()
	if r.NumNodes() == 0 {
		return
	}
	phase := yellow
	if r.Phase() == ring.Stable {
		phase = green
	}
	line := s.paint(faint, fmt.Sprintf("  epoch %-3d ", r.Epoch())) + s.paint(phase, fmt.Sprintf("%-8s", r.Phase()))
	for _, n := range r.Nodes() {
		text := fmt.Sprintf("%s %3.0f%%", n.ID, 100*r.Share(n.ID))
		state, in := condition(n)
		line += "  " + s.paint(in, strings.TrimSpace(text+" "+state))
	}
	s.print(line + "\n")
}

func condition(n ring.Node) (string, style) {
	switch {
	case !n.Up:
		return "down", red
	case n.State != ring.Active:
		return string(n.State), yellow
	}
	return "", plain
}

func (s *screen) paint(in style, text string) string {
	if !s.terminal || in == plain {
		return text
	}
	return "\x1b[" + string(in) + "m" + text + "\x1b[0m"
}

// print puts whole lines above the panel.
func (s *screen) print(lines string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.height > 0 {
		lines = fmt.Sprintf("\r\x1b[%dA\x1b[J%s", s.height, lines)
	}
	if s.height = 0; s.terminal && s.traffic != nil {
		// With wrapping off, the panel has the same height in a narrow window.
		panel := s.panel()
		lines, s.height = lines+"\x1b[?7l"+panel+"\x1b[?7h", strings.Count(panel, "\n")
	}
	if _, err := io.WriteString(s.out, lines); err != nil {
		s.broken(err)
	}
}

func (s *screen) panel() string {
	panel := "\n"
	for _, n := range s.ring.Nodes() {
		state, in := condition(n)
		if in == plain {
			in = cyan
		}
		filled := int(math.Round(barWidth * s.ring.Share(n.ID)))
		panel += fmt.Sprintf("  %s %s%s %s\n", n.ID, s.paint(in, strings.Repeat("█", filled)), s.paint(faint, strings.Repeat("░", barWidth-filled)), state)
	}
	t := s.traffic.Stats()
	return panel + fmt.Sprintf("  %s writes  %s reads  %s failed  %s stale\n", count(t.Writes), count(t.Reads), count(t.Failed), count(t.Stale))
}
