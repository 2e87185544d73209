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
)

// Progress prints a line whenever there is news of a change that is being followed.
type Progress struct {
	w     io.Writer
	began time.Time
	// shown is the status of the last line.
	shown        change.Status
	shownAt      time.Time
	outOfContact bool
}

// NewProgress starts the clock that each line shows.
func NewProgress(w io.Writer) *Progress { return &Progress{w: w, began: time.Now()} }

// Show prints the stage of an open change and what it waits for, if that is news.
func (p *Progress) Show(status change.Status) {
	p.outOfContact = false
	if !p.isNews(status) || p.isAboutToStart(status) {
		return
	}
	if len(status.WaitingOn) == 0 {
		p.line(stage(status), "under way")
	}
	for _, wait := range status.WaitingOn {
		p.line(stage(status), wait.Why)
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
	output.Line(p.w, "%6.1fs  %-8s  %s", time.Since(p.began).Seconds(), stage, text)
}

// stage is the phase of a running change, and the state of any other.
func stage(status change.Status) string {
	if status.State == change.Running && status.Phase != "" {
		return string(status.Phase)
	}
	return string(status.State)
}
