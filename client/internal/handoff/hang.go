package handoff

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A node that takes ranges in can hold a wave up while it keeps its lease: its store
// hangs in Delete or Import, or its sources cannot reach it. Writes to those ranges may
// need the node, so it reports itself blocked, and says why.

// ErrUnreachable marks the failure of a copy whose source could not call the node back.
var ErrUnreachable = errors.New("this node cannot be reached")

// mostDoublings keeps the patience with a store from overflowing.
const mostDoublings = 16

// hangWatch finds out whether the node's part in a phase has come to a stop.
type hangWatch struct {
	// version is that of the phase that is watched, or zero.
	version uint64
	// awaited and work are as of the last check, and have not changed since idleSince.
	awaited   *Job
	work      uint64
	idleSince time.Duration
	// unreachable is the last such failure, and they have gone on since unreachableSince.
	unreachable      error
	unreachableSince time.Duration
	// why says what holds the node up, or is empty. blocked says that this should end the wave.
	why     string
	blocked bool

	// hangs counts the phases in which the store was found to hang, and lastHang is the
	// version of the last. A store may only be slow without calling Progress, so each
	// time it gets twice as long.
	hangs    int
	lastHang uint64
}

// checkHang brings the hangWatch up to date.
func (c *Core) checkHang() {
	w := &c.hangWatch
	version := max(c.clearVersion, c.copyVersion)
	work := c.storeWork()
	if version != w.version || c.allCopied() {
		w.unreachable = nil
	}
	awaited := c.awaitedStoreJob()
	if version != w.version || work != w.work || awaited != w.awaited {
		w.idleSince = c.now
	}
	if work > w.work {
		w.unreachable = nil
	}
	w.version = version
	w.work = work
	w.awaited = awaited
	w.why, w.blocked = c.judgeHang()
}

// judgeHang says what holds the node up, if anything, and whether that should end the wave.
func (c *Core) judgeHang() (why string, blocked bool) {
	w := &c.hangWatch
	ttl := time.Duration(c.ring.Settings().LeaseTTL)
	idle := c.now - w.idleSince
	switch {
	case w.unreachable != nil && c.now-w.unreachableSince >= ttl:
		return printable(w.unreachable.Error()), true
	case w.awaited == nil:
		return "", false
	case c.hangsOnFromBefore(w.awaited):
		return notReturnedText(w.awaited), true
	case idle < ttl:
		return "", false
	}
	if w.lastHang != w.version && idle >= ttl<<min(w.hangs, mostDoublings) {
		w.lastHang = w.version
		w.hangs++
	}
	return fmt.Sprintf("its store's %s has made no progress for %s", w.awaited.storeMethod(), ttl), w.lastHang == w.version
}

// storeWork is a count that changes whenever the store gets on with any job. One call
// may have to wait for another, so only a store that does nothing at all hangs.
func (c *Core) storeWork() uint64 {
	work := c.progress + c.Forwards.stored.Load()
	for _, j := range c.jobs {
		if j.storeMethod() != "" {
			work += j.Progress.Load()
		}
	}
	return work
}

// storeMethod names the method of the store that a job spends its time in, if any.
func (j *Job) storeMethod() string {
	switch j.Kind {
	case Clear, Drop:
		return "Delete"
	case Copy, Repair:
		return "Import"
	case Export, Share:
		return "Export"
	}
	return ""
}

// awaitedStoreJob returns a job that is in the store's hands, and without which the node
// cannot finish its part in the phase. While a copy waits for its source, there is none.
func (c *Core) awaitedStoreJob() *Job {
	if len(c.toClear) == 0 && (c.copyVersion == 0 || c.doneCopying()) {
		return nil
	}
	if slices.ContainsFunc(c.jobs, func(j *Job) bool { return j.Kind == Copy && c.stallsAt(j) != 0 }) {
		return nil
	}
	for _, j := range c.jobs {
		isOwnCopy := j.Kind == Copy && j.Version == c.copyVersion
		if isOwnCopy || j.storeMethod() != "" && c.standsInTheWay(j) {
			return j
		}
	}
	return nil
}

// standsInTheWay reports whether a job runs where the node has yet to clear, or is
// cancelled and still runs where the node has yet to copy.
func (c *Core) standsInTheWay(j *Job) bool {
	if overlap(c.toClear, j.Spans) {
		return true
	}
	needsCopy := func(r incomingRange) bool { return r.incomplete() && j.Spans.Overlaps(r.Span) }
	return j.obsolete && slices.ContainsFunc(c.incoming, needsCopy)
}

// hangsOnFromBefore reports whether a job of an earlier phase has been cancelled in vain.
func (c *Core) hangsOnFromBefore(j *Job) bool {
	return c.ignoresCancellation(j) && j.Version != c.hangWatch.version
}

// noteIfUnreachable takes the error of a copy that has failed.
func (c *Core) noteIfUnreachable(j *Job, err error) {
	if !errors.Is(err, ErrUnreachable) {
		return
	}
	if c.hangWatch.unreachable == nil {
		c.hangWatch.unreachableSince = c.now
	}
	c.hangWatch.unreachable = fmt.Errorf("%s: %w", j, err)
}

// IsIncoming reports whether a Copy brings ranges of which the node is no owner yet.
func (j *Job) IsIncoming() bool { return j.incoming }
