package sim

import (
	"errors"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// caller runs the real operations against a ring that may be stale.
type caller struct {
	*world
	ring          *ring.Ring
	noEpochsUntil time.Duration
	writer        uint64
}

func (c *caller) watch(r *ring.Ring) {
	c.after(max(0, c.noEpochsUntil-c.now)+c.delay(c.staleWatch), nil, func() {
		if r.Epoch() > c.ring.Epoch() {
			c.ring = r
		}
	})
}

// operate starts a read or a write, and checks its result.
func (c *caller) operate(k *key, op guard.Op, then func(error)) {
	floor := k.floor
	value := 0 // a write's value is its number, from one
	if op == guard.Write {
		c.stamps = append(c.stamps, guard.Stamp{})
		value = len(c.stamps)
		c.mayMakeDelete(value)
	}
	done := func(r record, err error) {
		if c.trace != nil {
			c.log("caller %d: %s %s = %d, %v", c.writer, op, k, r.value, err)
		}
		if err == nil {
			c.checkAnswer(k, op, floor, r)
		} else if c.plannedOnly && !lacksMembers(err) {
			c.fail("failed request: a %s of key %s during planned changes: %v", op, k, err)
		}
		then(err)
	}
	if c.exclusive() {
		c.toOwner(k, op, value, c.now+timeout, 10*ms, done)
	} else {
		c.toQuorum(k, op, value, done)
	}
}

// lacksMembers reports whether a request failed because the ring is too small for it.
func lacksMembers(err error) bool {
	return errors.Is(err, operation.ErrNoMembers) || errors.Is(err, lease.ErrTooFewOwners)
}

// toOwner asks the owner on an exclusive ring, and asks again while that is safe.
func (c *caller) toOwner(k *key, op guard.Op, value int, until, pause time.Duration, done func(record, error)) {
	answer := func(r record, err error) {
		if operation.Redo(op, err) && c.now < until {
			c.after(pause, nil, func() { c.toOwner(k, op, value, until, 2*pause, done) })
		} else {
			done(r, err)
		}
	}
	ticket, err := operation.ToOwner(c.ring, k.name, op)
	if err != nil {
		answer(record{}, err)
		return
	}
	c.request(nil, ticket, k, record{value: value}, answer)
}

// toQuorum asks the owners on a shared ring, and routes again until enough have answered.
func (c *caller) toQuorum(k *key, op guard.Op, value int, done func(record, error)) {
	q := operation.NewRead[int](k.name)
	if op == guard.Write {
		q = operation.NewWrite(k.name, value, c.writer, uint64(value))
		q.HeedsFloors = c.purging
	}
	ended := false
	var routedBy *ring.Ring
	stored := map[string]bool{}
	var send func([]operation.Send[int])
	send = func(sends []operation.Send[int]) {
		for _, s := range sends {
			if s.Op == guard.Write {
				c.checkStamp(record{value: s.Value, stamp: s.Stamp})
			}
			c.request(nil, s.Ticket, k, record{value: s.Value, stamp: s.Stamp}, func(r record, err error) {
				if err == nil && s.Op == guard.Write {
					stored[s.Node] = true
				}
				q.NoteFloor(s, r.purgeFloor)
				send(q.Answer(s, r.value, r.stamp, err))
			})
		}
		if q.Done && !ended {
			ended = true
			replicas := routedBy.Settings().Replicas
			acknowledged := op == guard.Write && q.Err == nil
			onMajority := 2*len(stored) > replicas
			if acknowledged && !onMajority {
				c.fail("too few copies: write %d of key %s is acknowledged on %d of %d replicas", value, k, len(stored), replicas)
			}
			done(record{value: q.Value, stamp: q.Stamp}, q.Err)
		}
	}
	until := c.now + timeout
	pause := 10 * ms
	var route func()
	route = func() {
		if c.now >= until && !q.Done {
			q.GiveUp(guard.ErrUnknown)
		}
		routedBy = c.ring
		send(q.Route(c.ring))
		if !q.Done {
			pause *= 2
			c.after(pause, nil, route)
		}
	}
	route()
}
