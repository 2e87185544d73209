package handoff

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Kind is what a job does.
type Kind string

// The kinds of job.
const (
	Persist Kind = "persist" // write Disk durably
	Clear   Kind = "clear"   // delete Spans, which are incoming
	Drop    Kind = "drop"    // delete Spans, which others own
	Copy    Kind = "copy"    // merge Spans in from Source, under Version
	Export  Kind = "export"  // send Spans to a node that copies
	Acquire Kind = "acquire" // take Owned up
	Release Kind = "release" // put Owned down
)

// Job is work for the driver.
type Job struct {
	Kind    Kind
	Spans   ring.Spans
	Version uint64
	Source  lease.Peer
	Owned   []Ownership
	Disk    Disk
	// Progress is for the driver to raise while the job runs.
	Progress atomic.Uint64

	obsolete bool
	ring     *ring.Ring
	duties   lease.Duties
	lease    *Lease
	wants    []*want
}

type scheduler struct {
	now                time.Duration
	jobs               []*Job
	started, cancelled []*Job
	retries            []retry
	// progress is that of the jobs that succeeded. What a failed job had done is
	// taken back, so a copy that always fails halfway lets the phase time out.
	progress uint64
}

// retry holds back one kind of job, or the copies from one source.
type retry struct {
	kind      Kind
	source    string
	at, pause time.Duration
	why       string
}

const (
	firstPause   = 25 * time.Millisecond
	longestPause = 2 * time.Second
)

func (s *scheduler) start(j *Job) { s.jobs, s.started = append(s.jobs, j), append(s.started, j) }

func (s *scheduler) running(kind Kind) bool {
	return slices.ContainsFunc(s.jobs, func(j *Job) bool { return j.Kind == kind })
}

func (s *scheduler) retryOf(kind Kind, source string) *retry {
	if i := slices.IndexFunc(s.retries, func(r retry) bool { return r.kind == kind && r.source == source }); i >= 0 {
		return &s.retries[i]
	}
	return nil
}

func (s *scheduler) waiting(kind Kind, source string) bool {
	r := s.retryOf(kind, source)
	return r != nil && s.now < r.at
}

func (s *scheduler) retryDue() (due bool) {
	for i := range s.retries {
		if r := &s.retries[i]; r.at != 0 && r.at <= s.now {
			r.at, due = 0, true
		}
	}
	return due
}

func (s *scheduler) forget(kind Kind) {
	s.retries = slices.DeleteFunc(s.retries, func(r retry) bool { return r.kind == kind })
}

func (s *scheduler) note(j *Job, err error) {
	if err == nil {
		s.retries = slices.DeleteFunc(s.retries, func(r retry) bool { return r.kind == j.Kind && r.source == j.Source.ID })
		return
	}
	if s.retryOf(j.Kind, j.Source.ID) == nil {
		s.retries = append(s.retries, retry{kind: j.Kind, source: j.Source.ID})
	}
	r := s.retryOf(j.Kind, j.Source.ID)
	r.pause = min(max(2*r.pause, firstPause), longestPause)
	r.at, r.why = s.now+r.pause, printable(j.String()+": "+err.Error())
}

func (j *Job) String() string {
	if j.Kind == Copy {
		return "copy from " + j.Source.ID
	}
	return string(j.Kind)
}

// printable makes any text fit a report, which would otherwise be refused and
// cost the node its lease.
func printable(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
	return strings.ToValidUTF8(text[:min(len(text), lease.MaxError)], "")
}

// Finished ends a job.
func (c *Core) Finished(j *Job, err error) {
	c.now, c.due = c.Gate.clock(), true
	c.jobs = slices.DeleteFunc(c.jobs, func(other *Job) bool { return other == j })
	if !j.obsolete && j.Kind != Export {
		c.note(j, err)
	}
	if err == nil && !j.obsolete && (j.Kind == Clear || j.Kind == Copy) {
		c.progress += j.Progress.Load() + 1
	}
	switch j.Kind {
	case Persist:
		if err == nil {
			c.disk, c.claim.DiskEpoch = j.Disk, j.Disk.Epoch
			c.take(j.ring, j.duties)
		}
	case Clear, Drop:
		c.deleted(j, err)
	case Copy:
		c.copyEnded(j, err)
	case Acquire:
		c.acquired(j, err)
	}
}

// busy returns the spans on which a job other than these may not start.
func (c *Core) busy(except func(*Job) bool) ring.Spans {
	var spans ring.Spans
	for _, j := range c.jobs {
		if except == nil || !except(j) {
			spans = append(spans, j.Spans...)
		}
	}
	for _, o := range c.ending {
		spans = append(spans, o.Span)
	}
	return spans.Union(c.unfinished())
}

func (c *Core) schedule() {
	c.startRelease()
	if !c.stopping {
		c.startClear()
		c.startAcquire()
		c.startCopies()
		c.startDrop()
	}
}

// cancelObsolete stops the jobs that the present rules no longer ask for.
func (c *Core) cancelObsolete() {
	for _, j := range c.jobs {
		wanted := !c.stopping
		switch j.Kind {
		case Persist, Release:
			wanted = true
		case Clear:
			wanted = wanted && j.Version == c.clearing
		case Drop:
			wanted = wanted && !overlap(c.mine, j.Spans)
		case Copy:
			wanted = wanted && j.Version == c.copyVersion
		case Export:
			_, wanted = c.mayExport(j.Spans, j.Version)
		case Acquire:
			wanted = j.lease == c.lease && len(j.Spans.Without(c.ownable())) == 0
		}
		if !wanted && !j.obsolete {
			j.obsolete, c.cancelled = true, append(c.cancelled, j)
			if j.Kind == Acquire {
				c.Losses++
			}
		}
	}
}

func overlap(a, b ring.Spans) bool { return slices.ContainsFunc(b, a.Overlaps) }
