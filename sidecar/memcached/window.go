package memcached

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/ringward/ringward/ring"
)

// mostAttempts bounds how often a command starts again because a record has changed.
const mostAttempts = 10

// window runs some commands of one client, with one call to each of their servers.
// The commands for one key share a call, so they run in order.
type window struct {
	proxy   *Proxy
	results []result
	// parts are by member.number, and are kept for their buffers. used are those of this attempt.
	parts, used []*part
	moves       []*move
	calls       sync.WaitGroup
}

// part is what one attempt asks of one server.
type part struct {
	call
	member member
	// state is nil if the server cannot be used, and refusal says why.
	state   *state
	refusal error
	// needsGate says that some command writes a key that the server is about to lose.
	needsGate bool
	// isCurrent says that the replies stand, whatever their keys are. Otherwise the
	// record had moved on to laterEpoch.
	isCurrent  bool
	laterEpoch uint64
}

// result is what became of a command.
type result struct {
	reply []byte
	// err is errOutdated while the command has yet to run.
	err error

	hash uint64
	// These belong to the last attempt. source is the server that the entry is moving from,
	// or nil. number is that of the reply in part.
	part   *part
	source *server
	move   *move
	number int
	// isOpen says that the present attempt runs the command.
	isOpen bool
}

// run returns a result for each command. They are valid until release.
func (w *window) run(commands []command) []result {
	w.results = slices.Grow(w.results[:0], len(commands))[:len(commands)]
	for i := range commands {
		if commands[i].verb != 0 {
			w.results[i].err = errOutdated
		}
	}
	for range mostAttempts {
		w.attempt(commands)
		if !slices.ContainsFunc(w.results, func(r result) bool { return r.mustRun() }) {
			break
		}
		w.setPartsAside()
	}
	return w.results
}

func (r *result) mustRun() bool { return r.err != nil && errors.Is(r.err, errOutdated) }

// setPartsAside leaves the parts to the results that point into them.
func (w *window) setPartsAside() {
	clear(w.parts)
	w.used = w.used[:0]
}

func (w *window) release() {
	for _, p := range w.used {
		p.reset()
		*p = part{call: p.call}
	}
	w.used = w.used[:0]
	w.moves = nil // they hold values, which an idle connection must not keep
	clear(w.results)
}

func (w *window) attempt(commands []command) {
	v, err := w.proxy.currentView()
	w.moves = nil
	for i := range commands {
		r := &w.results[i]
		r.isOpen = r.mustRun()
		switch {
		case !r.isOpen:
		case err != nil:
			r.fail(err)
		default:
			w.route(v, &commands[i], r)
		}
	}
	if len(w.moves) > 0 {
		w.proxy.moveAll(v, w.moves)
	}
	w.send(commands)
	for _, p := range w.used {
		if p.refusal == nil {
			w.checkRecord(p)
		}
	}
	for i := range commands {
		if w.results[i].isOpen {
			w.conclude(&commands[i], &w.results[i])
		}
	}
}

func (r *result) fail(err error) { r.err, r.isOpen = err, false }

// route finds a command's server, and what must happen before the command runs there.
func (w *window) route(v *view, c *command, r *result) {
	r.hash = v.HashBytes(c.key)
	route := v.RouteOfHash(r.hash)
	owner, err := v.ownerOf(route)
	if err != nil {
		r.fail(err)
		return
	}
	r.part, r.source, r.move = w.partFor(v, owner), v.sourceOf(route, owner), nil
	if r.part.refusal != nil {
		return
	}
	if route.Moving() && v.Phase() != ring.Cutover && !c.verb.reads() {
		r.part.needsGate = true
	}
	if r.source != nil || r.part.state.leftoversBelow(r.hash) != 0 {
		r.move = &move{key: c.key, hash: r.hash, to: r.part.state, source: r.source}
		w.moves = append(w.moves, r.move)
	}
}

func (w *window) partFor(v *view, m member) *part {
	if m.number >= len(w.parts) {
		w.parts = append(w.parts, make([]*part, v.NumNodes()-len(w.parts))...)
	}
	p := w.parts[m.number]
	if p == nil {
		p = &part{}
		w.parts[m.number] = p
	}
	if p.member.server == nil {
		p.member = m
		p.state, p.refusal = m.server.stateIn(v)
		w.used = append(w.used, p)
	}
	return p
}

// send runs the open commands on their servers.
func (w *window) send(commands []command) {
	for i := range commands {
		r := &w.results[i]
		if r.isOpen && r.obstacle() == nil {
			if r.part.member.server.missed.has(commands[i].key) {
				r.part.addf("md %s\r\n", commands[i].key)
			}
			r.number = r.part.count
			r.part.count++
			r.part.commands = commands[i].appendTo(r.part.commands, r.part.member.server.casMask)
		}
	}
	var gated []*part
	for _, p := range w.used {
		switch {
		case p.refusal != nil:
		case p.needsGate:
			gated = append(gated, p)
		default:
			p.state.link.send(&p.call, &w.calls)
		}
	}
	// Each in a goroutine, so that a server that hangs keeps no other's gate open.
	for _, p := range gated {
		w.calls.Go(func() {
			p.refusal = w.proxy.enterGate(p.state)
			if p.refusal == nil {
				w.proxy.leaveGate(p.state, &p.call)
				p.state.link.send(&p.call, &w.calls)
			}
		})
	}
	w.calls.Wait()
}

// obstacle returns why a command was not sent, or nil.
func (r *result) obstacle() error {
	if r.part.refusal == nil && r.move != nil {
		return r.move.err
	}
	return r.part.refusal
}

// checkRecord looks at the record that the server had behind a part's commands.
func (w *window) checkRecord(p *part) {
	if p.err != nil {
		p.member.server.wake()
		return
	}
	p.isCurrent = p.state.stillHeldAfter(&p.call) || p.needsGate && leftGateInTime(&p.call)
	if p.isCurrent {
		return
	}
	rec, err := decodeRecord(p.recordReply)
	switch {
	case err != nil:
		p.err = err
	case rec.cas != 0 && rec.UID != p.state.record.UID:
		p.err = errOtherRing
	default:
		w.proxy.learnOf(rec.Epoch)
		_, _ = w.proxy.currentView() // if the epoch does not come, no reply is known to stand
		p.laterEpoch = max(rec.Epoch, p.state.record.Epoch)
	}
}

// conclude takes a command's reply, or decides that it fails or runs again.
func (w *window) conclude(c *command, r *result) {
	p := r.part
	s := p.member.server
	r.err = r.obstacle()
	if r.err == nil {
		r.err = p.err
	}
	if r.err == nil {
		r.reply = p.reply(r.number)
		stands := p.isCurrent || w.proxy.history.answeredThroughout(s.addr, r.hash, p.state.record.Epoch, p.laterEpoch)
		switch {
		case stands:
			return
		case c.verb.canRunTwice() || changedNothing(r.reply):
			r.err = errOutdated
		default:
			r.err = errInDoubt
		}
	}
	if !c.verb.reads() && !r.mustRun() {
		s.noteMissed(c.key)
		if r.source != nil {
			r.source.noteMissed(c.key)
		}
	}
}

func changedNothing(reply []byte) bool {
	return hasPrefix(reply, "NOT_") || hasPrefix(reply, "EXISTS") || bytes.Contains(reply, []byte("ERROR"))
}
