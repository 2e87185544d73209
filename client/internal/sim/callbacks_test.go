package sim

import (
	"time"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// runCallbacks makes the calls of an Acquire or a Release job, one after another.
func (p *process) runCallbacks(j *handoff.Job) {
	owned := j.Callback()
	if owned == nil {
		p.finish(j, nil)
		return
	}
	var keys []*key
	for _, o := range owned {
		for _, k := range p.keysIn(ring.Spans{o.Span}) {
			keys = append(keys, k)
			if j.Kind == handoff.Acquire {
				p.checkAcquire(k, o.Fence)
			}
		}
	}
	p.after(p.callbackTime(keys), p, func() {
		var err error
		if j.Kind == handoff.Acquire && p.chance(p.failedWork) {
			err = errBroken
		}
		if p.trace != nil && (len(keys) > 0 || err != nil) {
			p.log("%s returns from %s %v: %v", p.addr, j, keys, err)
		}
		if err != nil || j.Kind == handoff.Release {
			p.noteOwnerless(keys, err != nil)
		}
		j.CallbackReturned(err)
		p.runCallbacks(j)
	})
}

// callbackTime is short for a partition without keys.
func (p *process) callbackTime(keys []*key) time.Duration {
	if len(keys) == 0 {
		return p.upTo(ms)
	}
	return p.workTime()
}

// noteOwnerless notes that a Release, or an Acquire that failed, has left keys without an owner.
func (p *process) noteOwnerless(keys []*key, failedToAcquire bool) {
	for _, k := range keys {
		if k.owner == p {
			k.owner = nil
			k.retry = failedToAcquire
		}
	}
}
