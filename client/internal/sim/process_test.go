package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// maxKeys is the most keys that a schedule has.
const maxKeys = 4

// record is a stored write. Its value is the write's number, or zero if there is none.
type record struct {
	value int
	stamp guard.Stamp
	// purgeFloor is set only in the answer to a read.
	purgeFloor purge.Floor
}

type disk struct {
	storage string
	handoff.Disk
	records   [maxKeys]record // by key
	floors    purge.Floors
	destroyed bool
	// acknowledged is the highest epoch that a process on this disk has reported.
	acknowledged uint64
	// saved is what the last process left when it stopped cleanly.
	saved *handoff.SavedDebts
}

func (d *disk) holds(k *key) bool { return d.records[k.index].value != 0 }

func (d *disk) merge(k *key, r record) {
	if r.stamp.After(d.records[k.index].stamp) {
		d.records[k.index] = r
	}
}

// machine is where a node runs.
type machine struct {
	id, addr  string
	disk      *disk
	process   *process
	awaitJoin bool
	// enforced is the highest epoch that the node has acknowledged, on any disk.
	enforced uint64
	absence  absence
}

// process is one run of a node: the real core, and a driver on the simulated clock.
type process struct {
	*world
	machine *machine
	addr    string
	disk    *disk
	core    *handoff.Core
	// Its clock runs at its own rate, in thousandths.
	born, rate time.Duration

	dead, closing bool
	// Until these times it does nothing, cannot reach the coordinator, and hears of no epoch.
	pausedUntil, cutUntil, noEpochsUntil time.Duration
	// hangsUntil is when its store's Export and Import return again.
	hangsUntil time.Duration
	// busyUntil is when the last call to its store or callbacks returns, but for hangsUntil.
	busyUntil time.Duration

	// alarm is when, by its own clock, it has arranged to step again.
	alarm time.Duration
	// calling says that a call about the lease is under way, and calls counts those that have ended.
	calling bool
	calls   int
	// seen is the tag of the last duties that it was given.
	seen     string
	reported lease.Report
	// held has an attempt for each request that waits. It returns true once the wait is over.
	held      []func() bool
	cancelled []*handoff.Job
	// exported is, by key, the version of the last copy that it gave.
	exported [maxKeys]uint64
	// floorsAtGrant are the keys' floors when it last asked for a lease.
	floorsAtGrant [maxKeys]record
}

func (w *world) newDisk() *disk {
	d := &disk{storage: "disk" + strconv.Itoa(len(w.disks))}
	w.disks = append(w.disks, d)
	return d
}

func (w *world) start(m *machine) {
	if m.process != nil && !m.process.dead {
		return
	}
	w.log("%s starts at %s on %s", m.id, m.addr, m.disk.storage)
	p := &process{world: w, machine: m, addr: m.addr, disk: m.disk, born: w.now - 1, rate: pick[time.Duration](w, 950, 1000, 1050)}
	claim := lease.Claim{UID: "uid", Storage: m.disk.storage, DiskEpoch: m.disk.Epoch}
	if w.stateless {
		claim = lease.Claim{UID: "uid", Stateless: true}
	}
	p.core = handoff.New(handoff.Config{ID: m.id, Claim: claim, Disk: m.disk.Disk, Copies: pick(w, 1, 4), CallPerPartition: w.exclusive() && w.chance(500), Clock: p.clock, Drained: func() {}, Repair: w.repairConfig(m), Purge: w.purgeConfig(m)})
	m.process = p
	w.processes = append(w.processes, p)
	// The first ring may come from a file, or from a coordinator that lags.
	history := w.coordinator.history
	fromEnd := pick(w, 1, 1, 2, 4, 8)
	p.core.Offer(history[max(0, len(history)-fromEnd)])
	if w.chance(w.staleWatch) {
		p.noEpochsUntil = w.now + w.upTo(ttl+ttl/2)
	}
	p.watch(w.ring())
	p.step()
}

func (p *process) clock() time.Duration { return (p.now - p.born) * p.rate / 1000 }

func (p *process) kill() {
	p.log("%s exits", p.addr)
	p.dead = true
	p.processes = slices.DeleteFunc(slices.Clone(p.processes), func(other *process) bool { return other == p })
}

func (p *process) watch(r *ring.Ring) {
	p.after(max(0, p.noEpochsUntil-p.now)+p.delay(p.staleWatch/2), p, func() {
		p.core.Offer(r)
		p.step()
	})
}

// step does what the core asks for.
func (p *process) step() {
	if p.dead {
		return
	}
	was := p.core.Ring()
	start, cancel := p.core.Next()
	if r := p.core.Ring(); r != was {
		p.log("%s enforces %d", p.addr, r.Epoch())
	}
	p.cancelled = append(p.cancelled, cancel...)
	for _, j := range start {
		p.run(j)
	}
	if len(p.held) > 0 {
		p.held = slices.DeleteFunc(p.held, func(try func() bool) bool { return try() })
	}
	p.setAlarm(p.core.Wake())
	call, l := p.core.Call()
	report := p.core.Report()
	report.Progress = 0 // progress alone can wait for the next renewal
	p.checkCatchUp(call, report)
	p.machine.enforced = max(p.machine.enforced, report.Ack)
	p.disk.acknowledged = max(p.disk.acknowledged, report.Ack)
	switch {
	case call == handoff.Exit:
		p.disk.saved = p.core.SaveDebts()
		p.kill()
		if p.closing {
			p.after(p.delay(300), nil, func() { p.start(p.machine) })
		}
	case !p.calling && call != handoff.NoCall:
		p.keepLease(call, l)
	case call == handoff.Renew && report != p.reported:
		p.countHangs(report)
		p.reported = report
		p.renew(l, reportOnly, func() {})
	}
}

// setAlarm has the process step at a time by its own clock, unless it will do so sooner.
func (p *process) setAlarm(at time.Duration) {
	ringsInTime := p.clock() < p.alarm && p.alarm <= at
	if at == 0 || ringsInTime {
		return
	}
	p.alarm = at
	p.after((at-p.clock())*1000/p.rate+time.Microsecond, p, p.step)
}

// ask carries a request to the coordinator, unless one of them is cut off.
func (p *process) ask(handle func(*coordinator)) {
	if p.now >= p.cutUntil {
		p.sendAndMayRepeat(nil, func() {
			if !p.coordinator.away() {
				handle(p.coordinator)
			}
		})
	}
}

// keepLease makes one call at a time, and ignores an answer that comes too late.
func (p *process) keepLease(call handoff.Call, l *handoff.Lease) {
	p.calling = true
	this := p.calls
	next := func() {
		if p.calls == this {
			p.calls++
			p.calling = false
			p.step()
		}
	}
	id := p.machine.id
	sent := p.clock()
	switch call {
	case handoff.Grant:
		claim := p.core.Claim()
		p.ask(func(c *coordinator) {
			reply := c.grant(id, claim)
			if reply == nil {
				return
			}
			p.send(p, func() {
				if p.calls != this {
					return
				}
				p.checkStanding(reply)
				p.core.Granted(sent, reply)
				p.seen = ""
				p.reported = lease.Report{}
				p.keepMembership()
				next()
			})
		})
		p.after(ttl/4, p, next)
	case handoff.GiveUp:
		p.ask(func(c *coordinator) { c.release(id, leaseNumber(l)) })
		p.after(p.delay(p.late), p, func() {
			p.core.Ended(l)
			next()
		})
	default:
		p.renew(l, takeDuties, next)
		p.after(ttl/3, p, next)
	}
}

func leaseNumber(l *handoff.Lease) int64 {
	n, _ := strconv.ParseInt(l.ID, 10, 64)
	return n
}

// renewalKind says what a node wants of a renewal.
type renewalKind int

const (
	// takeDuties has the coordinator hold its reply, which carries the node's duties.
	takeDuties renewalKind = iota
	// reportOnly is answered at once, and without duties.
	reportOnly
)

func (p *process) renew(l *handoff.Lease, kind renewalKind, then func()) {
	id := p.machine.id
	sent := p.clock()
	report := p.core.Report()
	seen := p.seen
	p.ask(func(c *coordinator) {
		stored, lasts := c.renew(id, leaseNumber(l), report)
		answer := func(reply *wire.Lease) {
			p.send(p, func() {
				if reply == nil {
					p.core.Ended(l)
				} else {
					p.core.Renewed(l, sent, reply)
					if kind == takeDuties {
						p.seen = reply.Tag
						p.keepMembership()
					}
				}
				then()
				p.step()
			})
		}
		switch {
		case !lasts:
			answer(nil)
		case kind == reportOnly:
			answer(&wire.Lease{TTL: stored.TTL, Unchanged: true})
		case c.state.Active != nil:
			p.after(p.upTo(ttl/4), nil, func() { answer(c.reply(id, stored, seen)) })
		default:
			p.after(ttl/4, nil, func() { answer(c.reply(id, stored, seen)) })
		}
	})
}

// keepMembership asks to join, or to have the ring show the node's new address.
func (p *process) keepMembership() {
	_, l := p.core.Call()
	me := []change.Member{{ID: p.machine.id, Fields: change.Fields{Addr: p.addr}}}
	if p.core.MayJoin() && !p.machine.awaitJoin {
		p.ask(func(c *coordinator) {
			c.submit(change.Batch{Join: me}, p.addr)
			p.send(p, func() { p.core.Asked(l) })
		})
	} else if r := p.core.Ring(); r != nil {
		if self, member := p.core.Claim().Member(r, p.machine.id); member && self.Addr != p.addr {
			p.ask(func(c *coordinator) { c.submit(change.Batch{Update: me}, p.addr) })
		}
	}
}
