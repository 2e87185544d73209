package sim

import (
	"slices"
	"time"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring/lease"
)

// hangTime returns how long an Export or Import that starts now is stuck. A store that
// hangs ignores cancellation, and its node goes on renewing its lease. Some hangs
// outlast phase_timeout.
func (p *process) hangTime() time.Duration {
	if p.now >= p.hangsUntil && p.chance(p.hangingStore) {
		p.hangsUntil = p.now + p.upTo(5*ttl)
		p.log("the store of %s hangs for %s", p.addr, p.hangsUntil-p.now)
	}
	return max(0, p.hangsUntil-p.now)
}

// workTime is the world's, and notes until when the node's store or callbacks are busy.
func (p *process) workTime() time.Duration {
	d := p.world.workTime()
	p.busyUntil = max(p.busyUntil, p.now+d)
	return d
}

// whenSilent calls giveUp once nothing more comes of a copy. A source whose store
// hangs still sends keep-alives, so that copy goes on unless it is cancelled.
func (p *process) whenSilent(j *handoff.Job, source *process, giveUp func()) {
	var check func()
	check = func() {
		// The source's answer needs a moment to arrive after the hang.
		keptAlive := source != nil && !source.dead && p.now < source.hangsUntil+100*ms
		if keptAlive && !slices.Contains(p.cancelled, j) {
			p.after(50*ms, p, check)
		} else {
			giveUp()
		}
	}
	p.after(timeout/2, p, check)
}

// countHangs counts the hangs that a node has noticed, by the report that it is about to send.
func (p *process) countHangs(report lease.Report) {
	if report.Stalled != "" && p.reported.Stalled == "" {
		p.stats.stalled++
	}
	if report.Blocked != 0 && p.reported.Blocked == 0 {
		p.stats.blocked++
	}
	hasCancelledThisCopy := func(j *handoff.Job) bool { return j.Kind == handoff.Copy && j.Version == report.Copied }
	if report.Copied > p.reported.Copied && slices.ContainsFunc(p.cancelled, hasCancelledThisCopy) {
		p.stats.workedAround++
	}
}
