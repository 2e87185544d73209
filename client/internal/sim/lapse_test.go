package sim

import (
	"time"

	"github.com/ringward/ringward/transition"
)

// timer stands in for the etcd lease that times a node's lease, and for what the
// coordinator remembers of it. A lease that is put back gets a new one.
type timer struct {
	node  string
	lease int64
	// renewed is when the last renewal arrived, and noticed when etcd dropped the lease.
	renewed, noticed time.Duration
	dropped          bool
}

// startTimer times a lease that was just granted or put back.
func (c *coordinator) startTimer(node string, leaseID int64) {
	t := &timer{node: node, lease: leaseID, renewed: c.now}
	c.timers[node] = t
	var expire func()
	expire = func() {
		if at := c.expiries[leaseID]; at > c.now {
			c.after(at-c.now, nil, expire)
		} else {
			c.drop(t)
		}
	}
	expire()
}

// runs reports whether the timer is still that of a lease which has not ended.
func (c *coordinator) runs(t *timer) bool {
	return t != nil && c.timers[t.node] == t && c.state.Leases[t.node].ID == t.lease
}

// revoke has etcd drop a node's lease before its time.
func (c *coordinator) revoke(node string) {
	if t := c.timers[node]; c.runs(t) && !t.dropped {
		c.stats.revoked++
		c.drop(t)
	}
}

func (c *coordinator) drop(t *timer) {
	if !c.runs(t) || t.dropped {
		return
	}
	c.log("etcd drops lease %d of %s", t.lease, t.node)
	t.dropped = true
	t.noticed = c.now
	l := c.state.Leases[t.node]
	l.Lapsed = true
	c.setLease(t.node, &l)
	c.endWhenDue(t)
}

// endWhenDue ends a lapsed lease when the real rule says so.
func (c *coordinator) endWhenDue(t *timer) {
	if !c.runs(t) {
		return
	}
	// A coordinator that has started since the lapse knows only that it has happened.
	lapse := transition.Lapse{Noticed: origin.Add(max(t.noticed, c.leadsSince))}
	if c.lone && t.noticed >= c.leadsSince {
		lapse.Renewed = origin.Add(max(t.renewed, c.leadsSince))
	}
	end := lapse.End(c.state.Leases[t.node])
	if end.After(origin.Add(c.now)) || c.away() {
		c.after(max(end.Sub(origin), c.awayUntil)-c.now, nil, func() { c.endWhenDue(t) })
		return
	}
	c.release(t.node, t.lease)
}

// restartTimer renews a lease that has not ended, and puts it back if it has lapsed.
func (c *coordinator) restartTimer(node string) {
	l := c.state.Leases[node]
	c.expiries[l.ID] = max(c.expiries[l.ID], c.now+ttl)
	c.timers[node].renewed = c.now
	if l.Lapsed {
		c.log("lease %d of %s is put back", l.ID, node)
		l.Lapsed = false
		c.setLease(node, &l)
		c.startTimer(node, l.ID)
	}
}
