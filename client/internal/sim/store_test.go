package sim

import (
	"errors"
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
)

var errBroken = errors.New("broken")

// run does a job. It takes effect at some instant between its start and its end,
// even if it has been cancelled by then.
func (p *process) run(j *handoff.Job) {
	if p.trace != nil {
		p.log("%s starts %s %v", p.addr, j, p.keysIn(j.Spans))
	}
	p.starting(j)
	if j.Kind == handoff.Copy && !p.stateless {
		p.copy(j)
		return
	}
	p.after(p.work(), p, func() {
		if j.Kind != handoff.Release && p.chance(p.failedWork) {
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
	p.ending(j, err)
	p.core.Finished(j, err)
	p.step()
}

func (w *world) at(addr string) *process {
	for _, p := range w.processes {
		if p.addr == addr {
			return p
		}
	}
	return nil
}

// hold tries to admit something until that is no longer worth waiting for.
func (p *process) hold(try func() (handoff.Verdict, bool), refuse func(error)) {
	until, over := p.now+patience, false
	attempt := func() bool {
		if !over {
			verdict, admitted := try()
			if over = admitted || !verdict.Wait || p.now >= until; over && !admitted {
				refuse(&verdict.Refusal)
			}
		}
		return over
	}
	if !attempt() {
		p.held = append(p.held, attempt)
		p.after(patience, p, func() { attempt() })
	}
}

func (p *process) copy(j *handoff.Job) {
	keys, answered := p.keysIn(j.Spans), false
	answer := func(records [4]record, err error) {
		if answered {
			return
		}
		answered = true
		p.after(p.work(), p, func() {
			for _, k := range keys {
				p.disk.merge(k, records[k.index])
			}
			p.finish(j, err)
		})
	}
	p.after(timeout/2, p, func() { answer([4]record{}, errBroken) })
	source := p.at(j.Source.Addr)
	if source == nil {
		p.send(p, func() { answer([4]record{}, errBroken) })
		return
	}
	ticket := guard.Ticket{UID: "uid", Node: j.Source.ID, Version: j.Version}
	p.resend(source, func() {
		source.hold(func() (handoff.Verdict, bool) {
			export, verdict := source.core.Export(&ticket, j.Spans)
			if export != nil {
				p.after(p.work(), source, func() {
					records, err := source.disk.records, error(nil)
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
		}, func(err error) { p.send(p, func() { answer([4]record{}, err) }) })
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
	to := w.at(ticket.Addr)
	if to == nil {
		w.after(w.delay(0), from, func() { once(record{}, &guard.Refusal{Reason: "connection refused"}) })
		return
	}
	if !w.calm {
		w.after(timeout/2, from, func() { once(record{}, guard.ErrUnknown) })
	}
	deliver := func() {
		to.serve(ticket, k, write, func(r record, err error) { w.send(from, func() { once(r, err) }) })
	}
	// An owner stamps each write that reaches it, so TCP must not repeat that one.
	if w.exclusive() && ticket.Op == guard.Write {
		w.send(to, deliver)
	} else {
		w.resend(to, deliver)
	}
}

func (p *process) serve(ticket guard.Ticket, k *key, write record, answer func(record, error)) {
	gate := &p.core.Gate
	p.hold(func() (handoff.Verdict, bool) {
		served, _ := gate.Admit(&ticket)
		if served == nil {
			return gate.Explain(&ticket), false
		}
		owns := p.exclusive() && ticket.Op != guard.Forward
		if owns {
			p.serving(k, served.Fence())
		}
		done := func(err error) {
			result := write
			if ticket.Op == guard.Read {
				result = p.disk.records[k.index]
			} else if err == nil {
				p.disk.merge(k, write)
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
				p.serving(k, served.Fence())
			}
			answer(result, err)
			if !p.core.Settled() {
				p.step()
			}
		}
		if owns && ticket.Op == guard.Write {
			write.stamp = gate.Stamp(served)
			p.stamped(write)
			p.forward(served, k, write, done)
		} else {
			p.after(p.delay(p.slowRequest), p, func() { done(nil) })
		}
		return handoff.Verdict{}, true
	}, func(err error) { answer(record{}, err) })
}

func (p *process) forward(served *handoff.ServedSpan, k *key, write record, done func(error)) {
	ticket, needed, last := p.core.Gate.Forward(served, k.name)
	switch {
	case !p.core.Gate.LeaseHolds(served) || needed && (p.closing || p.chance(p.failedWork)): // the caller may hang up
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
