package handoff

import (
	"sync/atomic"
	"time"
)

// While an exclusive range moves, its owner applies no write until the incoming node
// has stored it. So an incoming node whose store blocks stops the writes of healthy
// owners. It reports that, and the coordinator gives the transition up.

// Forwards counts the forwarded writes that the node's store is given. It is safe
// for concurrent use.
type Forwards struct {
	waiting atomic.Int64
	stored  atomic.Uint64
}

// Begin says that the store has been given a forwarded write. End must follow.
func (f *Forwards) Begin() { f.waiting.Add(1) }

// End says that the store has returned.
func (f *Forwards) End(err error) {
	if err == nil {
		f.stored.Add(1)
	}
	f.waiting.Add(-1)
}

// storeChecksPerLease is how often in a lease_ttl the core looks at an incoming node's store.
const storeChecksPerLease = 8

// storeWatch adds up how long forwarded writes have waited for a store that does
// nothing. It goes on across writes, since each may be given up early by its caller.
type storeWatch struct {
	// version is that of the phase that is watched, or zero.
	version uint64
	// work, writesWait and checkedAt are as of the last check.
	work       uint64
	writesWait bool
	checkedAt  time.Duration
	waited     time.Duration
}

// checkStore starts the wait again whenever the store has done anything: stored a
// write, read more of a copy, or called Progress. So a slow store is never blocked.
func (c *Core) checkStore() {
	var version uint64
	if c.exclusive() {
		version = max(c.clearVersion, c.copyVersion)
	}
	last := c.storeWatch
	c.storeWatch = storeWatch{
		version:    version,
		work:       c.totalProgress() + c.Forwards.stored.Load(),
		writesWait: c.Forwards.waiting.Load() > 0,
		checkedAt:  c.now,
	}
	watch := &c.storeWatch
	if watch.version != last.version || watch.work != last.work {
		return
	}
	watch.waited = last.waited
	if last.writesWait && watch.writesWait {
		watch.waited += c.now - last.checkedAt
	}
}

// nextStoreCheck returns zero while the node takes no range in.
func (c *Core) nextStoreCheck() time.Duration {
	if c.hangWatch.version == 0 {
		return 0
	}
	return c.now + time.Duration(c.ring.Settings().LeaseTTL)/storeChecksPerLease
}

// blockedVersion returns the version of the phase in which the node is blocked, or zero.
func (c *Core) blockedVersion() uint64 {
	if c.hangWatch.blocked {
		return c.hangWatch.version
	}
	if c.storeWatch.version == 0 || c.storeWatch.waited < time.Duration(c.ring.Settings().LeaseTTL) {
		return 0
	}
	return c.storeWatch.version
}
