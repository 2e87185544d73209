package handoff

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ringward/ringward/ring/lease"
)

// Settled reports whether all that the node did under older rules has ended:
// requests, ownerships, and the jobs that act as an owner.
func (c *Core) Settled() bool { return c.settledExceptFor(func(*Job) bool { return false }) }

func (c *Core) settledExceptFor(excused func(*Job) bool) bool {
	holdsUp := func(j *Job) bool { return j.actsAsFormerOwner() && !excused(j) && !c.isAbandonedExport(j) }
	return len(c.draining) == 0 && len(c.toRelease) == 0 && !slices.ContainsFunc(c.jobs, holdsUp)
}

// isAbandonedExport reports whether an Export ignores its context. It is then waited for
// on no ring, for the reasons that mayAcknowledge gives.
func (c *Core) isAbandonedExport(j *Job) bool { return j.Kind == Export && c.ignoresCancellation(j) }

// mayAcknowledge is Settled, except that a shared ring does not wait for a cancelled
// Export. That only reads, its copy can never count as complete, and busySpans keeps
// deletes away from it. To wait would let a store that hangs hold up cutover, which
// cannot be aborted, after the other owners have given their copies.
func (c *Core) mayAcknowledge() bool {
	if c.exclusive() {
		return c.settledExceptFor(c.hangsOutOfTheWay)
	}
	return len(c.draining) == 0 // nothing is acquired or released on a shared ring
}

// acknowledge puts the enforced epoch in the report, once the coordinator may rely on it.
func (c *Core) acknowledge() {
	if !c.mayAcknowledge() || len(c.toClear) > 0 || c.stopping {
		return
	}
	c.report.Ack = c.ring.Epoch()
	if c.doneCopying() {
		c.report.Copied = c.ring.Epoch()
	}
}

// Report returns what to say with the next renewal.
func (c *Core) Report() lease.Report {
	report := c.report
	report.Progress = c.totalProgress()
	report.Bytes = c.copiedBytes()
	report.Blocked = c.blockedVersion()
	report.Stalled = c.stalledSource()
	report.Repair = c.withPurge(report.Repair)
	report.Unserved = c.unserved
	report.Stopping = c.stopping
	report.Error = c.trouble()
	return report
}

// trouble says what may be keeping a change waiting for the node, or returns "".
func (c *Core) trouble() string {
	if c.hangWatch.why != "" {
		return c.hangWatch.why
	}
	callback := c.heldUpBy()
	if callback != "" {
		return callback
	}
	if i := slices.IndexFunc(c.jobs, c.ignoresCancellation); i >= 0 {
		return notReturnedText(c.jobs[i])
	}
	if len(c.retries) > 0 {
		return c.retries[0].why
	}
	return ""
}

func notReturnedText(j *Job) string {
	return printable("its " + j.String() + " was cancelled, and has not returned: restart the node if that lasts")
}

func (s *scheduler) totalProgress() uint64 {
	total := s.progress
	for _, j := range s.jobs {
		if j.countsAsProgress() {
			total += j.Progress.Load()
		}
	}
	return total
}

// printable makes any text fit a report, which would otherwise be refused and
// cost the node its lease.
func printable(text string) string { return printableWithin(text, lease.MaxError) }

func printableWithin(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), limit)], ""))
}
