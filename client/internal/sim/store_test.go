package sim

import (
	"errors"
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/purge"
)

var errBroken = errors.New("broken")

// run does a job. It takes effect at some instant between its start and its end,
// even if it has been cancelled by then.
func (p *process) run(j *handoff.Job) {
	if p.trace != nil {
		p.log("%s starts %s %v", p.addr, j, p.keysIn(j.Spans))
	}
	if j.Kind == handoff.Release && p.chance(p.hangingStore) {
		hang := p.upTo(5 * ttl)
		p.log("the %s of %s hangs for %s", j, p.addr, hang)
		p.busyUntil = max(p.busyUntil, p.now+hang)
		p.after(hang, p, func() { p.runCallbacks(j) })
		return
	}
	if j.Kind == handoff.Acquire || j.Kind == handoff.Release {
		p.runCallbacks(j)
		return
	}
	p.checkJobStart(j)
	if j.Kind == handoff.Purge {
		p.leadPurge(j)
		return
	}
	if j.Kind == handoff.Poll {
		p.poll(j)
		return
	}
	if j.Comparison != nil {
		p.compare(j)
		return
	}
	if j.Kind == handoff.Copy && !p.stateless {
		p.copy(j)
		return
	}
	p.after(p.workTime(), p, func() {
		if p.chance(p.failedWork) {
			p.finish(j, errBroken)
			return
		}
		switch j.Kind {
		case handoff.Persist:
			p.disk.Disk = j.Disk
		case handoff.Clear, handoff.Drop:
			for _, k := range p.keysIn(j.Spans) {
				p.disk.records[k.index] = record{}
			}
			p.checkReplicas()
		}
		p.finish(j, nil)
	})
}

func (p *process) finish(j *handoff.Job, err error) {
	if p.trace != nil {
		p.log("%s ends %s %v: %v", p.addr, j, p.keysIn(j.Spans), err)
	}
	p.core.Finished(j, err)
	p.step()
}

func (w *world) processAt(addr string) *process {
	for _, p := range w.processes {
		if p.addr == addr {
			return p
		}
	}
	return nil
}

// hold calls try, which reports whether it has admitted a request, now and after
// each step. It refuses the request once waiting cannot help, or has lasted too long.
func (p *process) hold(try func() (handoff.Verdict, bool), refuse func(error)) {
	until := p.now + maxHold
	over := false
	attempt := func() bool {
		if over {
			return true
		}
		verdict, admitted := try()
		over = admitted || !verdict.Wait || p.now >= until
		if over && !admitted {
			refuse(&verdict.Refusal)
		}
		return over
	}
	if !attempt() {
		p.held = append(p.held, attempt)
		p.after(maxHold, p, func() { attempt() })
	}
}

// copy fetches a job's keys from its source. Only the first answer counts, and that may be the timeout.
func (p *process) copy(j *handoff.Job) {
	keys := p.keysIn(j.Spans)
	var floors purge.Floors
	answered := false
	answer := func(records [maxKeys]record, err error) {
		if answered {
			return
		}
		answered = true
		j.StopAwaitingSource()
		if err == nil {
			j.Progress.Add(1 << 20)
		}
		p.after(p.hangTime()+p.workTime(), p, func() {
			p.disk.floors = p.disk.floors.Raised(floors)
			for _, k := range keys {
				p.disk.merge(k, records[k.index])
			}
			p.finishCopy(j, err)
		})
	}
	j.AwaitSource(p.clock())
	source := p.processAt(j.Source.Addr)
	p.whenSilent(j, source, func() { answer([maxKeys]record{}, errBroken) })
	if source == nil {
		p.send(p, func() { answer([maxKeys]record{}, errBroken) })
		return
	}
	ticket := guard.Ticket{UID: "uid", Node: j.Source.ID, Version: j.Version}
	p.sendAndMayRepeat(source, func() {
		source.hold(func() (handoff.Verdict, bool) {
			export, verdict := source.core.Export(&ticket, j.Spans)
			if export != nil {
				p.after(source.hangTime()+p.workTime(), source, func() {
					records := source.disk.records
					floors = source.disk.floors.Within(j.Spans)
					var err error
					if slices.Contains(source.cancelled, export) {
						err = errBroken
					}
					for _, k := range keys {
						source.exported[k.index] = max(source.exported[k.index], j.Version)
					}
					p.send(p, func() { answer(records, err) })
					source.finish(export, err)
				})
			}
			return verdict, export != nil
		}, func(err error) { p.send(p, func() { answer([maxKeys]record{}, err) }) })
	})
}

// request sends a ticket to its node, and calls answer once. from is nil for a caller.
func (w *world) request(from *process, ticket guard.Ticket, k *key, write record, answer func(record, error)) {
	answered := false
	once := func(r record, err error) {
		if !answered {
			answered = true
			answer(r, err)
		}
	}
	to := w.processAt(ticket.Addr)
	if to == nil {
		w.after(w.delay(0), from, func() { once(record{}, &guard.Refusal{Reason: "connection refused"}) })
		return
	}
	if !w.plannedOnly {
		w.after(timeout/2, from, func() { once(record{}, guard.ErrUnknown) })
	}
	deliver := func() {
		to.serve(ticket, k, write, func(r record, err error) { w.send(from, func() { once(r, err) }) })
	}
	// An owner stamps each write that reaches it, so TCP must not repeat that one.
	if w.exclusive() && ticket.Op == guard.Write {
		w.send(to, deliver)
	} else {
		w.sendAndMayRepeat(to, deliver)
	}
}

// serve is a node's handler for a read or a write, behind the real gate.
func (p *process) serve(ticket guard.Ticket, k *key, write record, answer func(record, error)) {
	gate := &p.core.Gate
	p.hold(func() (handoff.Verdict, bool) {
		served, hash := gate.Admit(&ticket)
		if served == nil {
			return gate.Explain(&ticket), false
		}
		owns := p.exclusive() && ticket.Op != guard.Forward
		if owns {
			p.checkServing(k, served.Fence())
		}
		done := func(err error) {
			result := write
			if ticket.Op == guard.Read {
				result = p.disk.records[k.index]
				result.purgeFloor = p.disk.floors.At(hash)
			} else if err == nil {
				p.disk.merge(k, write)
				gate.Stored(hash, &write.stamp)
				if ticket.Version < p.exported[k.index] {
					p.fail("incomplete copy: %s applies write %d of key %s, which no new owner need have, after giving its copy", p.addr, write.value, k)
				}
			}
			if p.trace != nil {
				p.log("%s %s %s under %d: %v %v", p.addr, ticket.Op, k, ticket.Version, result.value, err)
			}
			if !gate.Finish(served) {
				err = guard.ErrUnknown
			} else if owns {
				p.checkServing(k, served.Fence())
			}
			answer(result, err)
			if !p.core.Settled() {
				p.step()
			}
		}
		switch {
		case ticket.Op == guard.Write && !owns && !p.disk.floors.At(hash).Admits(write.stamp):
			p.stats.purge.refused++
			p.after(0, p, func() { done(errBroken) })
		case owns && ticket.Op == guard.Write:
			write.stamp = gate.Stamp(served)
			p.checkStamp(write)
			p.forward(served, k, write, done)
		case ticket.Op == guard.Forward:
			p.core.Forwards.Begin()
			p.after(p.hangTime()+p.delay(p.slowRequest), p, func() {
				p.core.Forwards.End(nil)
				done(nil)
			})
		default:
			p.after(p.delay(p.slowRequest), p, func() { done(nil) })
		}
		return handoff.Verdict{}, true
	}, func(err error) { answer(record{}, err) })
}

// callerHangsUp decides whether a write is given up before it is forwarded.
func (p *process) callerHangsUp() bool { return p.closing || p.chance(p.failedWork) }

// forward has an exclusive owner pass a write on to the next owner, if there is one.
func (p *process) forward(served *handoff.ServedSpan, k *key, write record, done func(error)) {
	ticket, needed, last := p.core.Gate.Forward(served, k.name)
	switch {
	case !p.core.Gate.LeaseHolds(served), needed && p.callerHangsUp():
		p.after(0, p, func() { done(guard.ErrUnknown) })
	case !needed || p.stateless:
		p.after(p.delay(p.slowRequest), p, func() { done(nil) })
	default:
		p.request(p, ticket, k, write, func(_ record, err error) {
			switch {
			case err == nil:
				p.after(p.delay(p.slowRequest), p, func() { done(nil) })
			case last:
				p.after(0, p, func() { done(guard.ErrUnknown) })
			default:
				p.after(20*ms, p, func() { p.forward(served, k, write, done) })
			}
		})
	}
}
