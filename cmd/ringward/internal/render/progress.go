package render

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring/change"
)

const (
	// quietStart is how long a change may be pending, for no stated cause, before
	// that is worth a line. Most start at once.
	quietStart = time.Second
	// repeatAfter keeps the progress of a long copy from flooding the screen.
	repeatAfter = 2 * time.Second
	// longestSilence is the most time between two lines of progress, where there is no bar.
	longestSilence = 30 * time.Second
)

// Progress prints a line whenever there is news of a change that is being followed. On a
// terminal it also keeps a bar below those lines.
type Progress struct {
	w     io.Writer
	began time.Time
	// shown is the status of the last line.
	shown        change.Status
	shownAt      time.Time
	outOfContact bool
	bar          *bar // nil unless w is a terminal
}

// NewProgress starts the clock that each line shows.
func NewProgress(w io.Writer) *Progress { return &Progress{w: w, began: time.Now(), bar: newBar(w)} }

// Close takes the bar away.
func (p *Progress) Close() { p.bar.erase() }

// Show prints what is news of an open change.
func (p *Progress) Show(status change.Status) {
	p.outOfContact = false
	switch {
	case !isCopying(status):
		p.showStage(status)
	case p.bar == nil:
		p.showProgress(status)
	}
	if p.bar != nil && status.Progress != nil && time.Since(p.began) > quietStart {
		p.bar.draw(status.Progress.Done, status.Progress.InWords())
	}
}

// isCopying reports whether data moves as it should. The phases of the waves are then of no interest.
func isCopying(status change.Status) bool {
	return status.Progress != nil && status.Progress.Rate > 0
}

// showProgress prints less and less often as the change goes on.
func (p *Progress) showProgress(status change.Status) {
	interval := min(max(time.Since(p.began)/10, repeatAfter), longestSilence)
	if time.Since(p.shownAt) < interval {
		return
	}
	p.line("copying", status.Progress.InWords())
	p.shown = change.Status{}
	p.shownAt = time.Now()
}

// showStage prints the stage of a change and what it waits for, if that is news.
func (p *Progress) showStage(status change.Status) {
	if !p.isNews(status) || p.isAboutToStart(status) {
		return
	}
	if len(status.WaitingOn) == 0 {
		p.line(stage(status), "under way")
	}
	for _, wait := range status.WaitingOn {
		p.line(stage(status), waitText(wait))
	}
	p.shown = status
	p.shownAt = time.Now()
}

// NoReply says, once for each outage, that no coordinator answers. The status is
// the last that was heard.
func (p *Progress) NoReply(status change.Status, err error) {
	if !p.outOfContact {
		p.line("no reply", fmt.Sprintf("%v; the change is stored, so still waiting", err))
	}
	p.outOfContact = true
	p.shown = status
}

func (p *Progress) isNews(status change.Status) bool {
	if stage(status) != stage(p.shown) {
		return true
	}
	if slices.Equal(status.WaitingOn, p.shown.WaitingOn) {
		return false
	}
	return len(p.shown.WaitingOn) == 0 || time.Since(p.shownAt) > repeatAfter
}

func (p *Progress) isAboutToStart(status change.Status) bool {
	return status.State != change.Running && len(status.WaitingOn) == 0 && time.Since(p.began) <= quietStart
}

func (p *Progress) line(stage, text string) {
	p.bar.erase()
	output.Line(p.w, "%6.1fs  %-8s  %s", time.Since(p.began).Seconds(), stage, text)
}

// stage is the phase of a running change, and the state of any other.
func stage(status change.Status) string {
	if status.State == change.Running && status.Phase != "" {
		return string(status.Phase)
	}
	return string(status.State)
}
