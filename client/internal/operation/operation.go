// Package operation is all that a caller decides: whom to ask, when it has
// heard enough, and what to redo. It does no I/O, starts no goroutine and reads
// no clock, so the simulation runs it as it is.
package operation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// ErrNoMembers means that the ring has nobody to ask.
var ErrNoMembers = errors.New("the ring has no members: join a node")

// Send is a request for the driver to make, and to hand back to Answer.
type Send[V any] struct {
	guard.Ticket
	// Value is what a write carries, under the ticket's Stamp.
	Value V
	round int
}

// Quorum is one read or write on a shared ring.
type Quorum[V any] struct {
	// Done says that Value, Stamp and Err are final. A read may still ask for
	// repairs after that.
	Done  bool
	Value V
	Stamp guard.Stamp
	Err   error

	key            string
	writes         bool
	writer, serial uint64
	// sent says that some node has been asked to store the write.
	sent bool

	ring  *ring.Ring
	route ring.Route
	// op is Write once a write has its stamp. A round is one op under one version.
	op       guard.Op
	round    int
	replicas []replica
	highest  guard.Stamp
}

type replica struct {
	ring.Owner
	state state
	stamp guard.Stamp
	err   error
}

type state uint8

const (
	unasked state = iota
	asked
	answered
	failed
)

// NewRead returns a read of a key.
func NewRead[V any](key string) *Quorum[V] { return &Quorum[V]{key: key, op: guard.Read} }

// NewWrite returns a write. No two writes may have the same writer and serial.
func NewWrite[V any](key string, value V, writer, serial uint64) *Quorum[V] {
	return &Quorum[V]{key: key, op: guard.Read, writes: true, Value: value, writer: writer, serial: serial}
}

// Route starts the operation, or takes it up again: whole if the key's range has
// changed, and otherwise only with the nodes that gave no answer.
func (q *Quorum[V]) Route(r *ring.Ring) []Send[V] {
	if q.Done {
		return nil
	}
	redo := q.ring == nil || q.Stale(r)
	q.ring, q.route = r, r.Route(q.key)
	if redo {
		q.begin()
	}
	return q.ask()
}

// Stale reports whether a ring would route the operation anew.
func (q *Quorum[V]) Stale(r *ring.Ring) bool {
	return r.Route(q.key).Version != q.route.Version || r.Settings().Replicas != q.ring.Settings().Replicas
}

func (q *Quorum[V]) targets() []ring.Owner {
	if q.op == guard.Write {
		return q.route.Write()
	}
	return q.route.Read()
}

func (q *Quorum[V]) begin() {
	q.round++
	q.replicas = make([]replica, len(q.targets()))
	if len(q.replicas) == 0 {
		q.fail(ErrNoMembers)
	}
}

func (q *Quorum[V]) ask() (sends []Send[V]) {
	if q.Done {
		return nil
	}
	// This comes after the stamps were read, since a node would have refused that
	// if the route were out of date. A range that moves may be gaining owners.
	if q.op == guard.Write && !lease.Writable(q.ring, len(lease.Owners(q.route))) {
		if !q.route.Moving() {
			q.fail(lease.TooFewOwners(q.ring, q.route))
		}
		return nil
	}
	q.sent = q.sent || q.op == guard.Write
	for i, to := range q.targets() {
		if rep := &q.replicas[i]; rep.state == unasked || rep.state != answered && rep.Addr != to.Addr {
			rep.Owner, rep.state = to, asked
			sends = append(sends, q.send(to, q.op, q.round))
		}
	}
	return sends
}

func (q *Quorum[V]) send(to ring.Owner, op guard.Op, round int) Send[V] {
	s := Send[V]{Ticket: guard.NewTicket(q.ring, to, q.key, op), round: round}
	if op == guard.Write {
		s.Value, s.Stamp = q.Value, q.Stamp
	}
	return s
}

// Answer takes the outcome of a Send, and returns what to send next.
func (q *Quorum[V]) Answer(s Send[V], value V, stamp guard.Stamp, err error) []Send[V] {
	i := slices.IndexFunc(q.replicas, func(rep replica) bool { return rep.ID == s.Node })
	if s.round != q.round || i < 0 || q.replicas[i].state == answered || q.Err != nil {
		return nil
	}
	rep := &q.replicas[i]
	if rep.err = err; err != nil {
		if rep.state = unasked; !Transient(err) {
			rep.state = failed
		}
		if !q.Done && !q.quorum(func(s state) bool { return s != failed }) {
			q.GiveUp(nil)
		}
		return nil
	}
	rep.state, rep.stamp = answered, stamp
	if q.op == guard.Read && stamp.After(q.highest) && !q.Done {
		if q.highest = stamp; !q.writes {
			q.Value, q.Stamp = value, stamp
		}
	}
	if !q.Done && !q.quorum(func(s state) bool { return s == answered }) {
		return nil
	}
	if q.writes && q.op == guard.Read {
		// The stamp is chosen once. With another, a write that is redone could
		// take effect twice, around somebody else's.
		q.op, q.Stamp = guard.Write, guard.NewStamp(q.highest.Count()+1, q.writer, q.serial)
		q.begin()
		return q.ask()
	}
	q.Done = true
	return q.repairs()
}

// repairs sends what a read found to the replicas that answered with less.
func (q *Quorum[V]) repairs() (sends []Send[V]) {
	for i := range q.replicas {
		if rep := &q.replicas[i]; !q.writes && rep.state == answered && q.Stamp.After(rep.stamp) {
			rep.stamp = q.Stamp
			sends = append(sends, q.send(rep.Owner, guard.Write, 0))
		}
	}
	return sends
}

// quorum reports whether the replicas in some state are enough for the round.
func (q *Quorum[V]) quorum(counts func(state) bool) bool {
	among := func(owners []ring.Owner) (n int) {
		for _, rep := range q.replicas {
			if counts(rep.state) && slices.ContainsFunc(owners, func(o ring.Owner) bool { return o.ID == rep.ID }) {
				n++
			}
		}
		return n
	}
	majority := func(owners []ring.Owner) bool { return among(owners) >= lease.Majority(len(owners)) }
	if q.op == guard.Read {
		return majority(q.route.Read())
	}
	owners := lease.Owners(q.route)
	stored := among(owners) >= lease.WriteQuorum(len(owners), q.ring.Settings().Replicas)
	// There are no new owners while the range stays, or when the last member leaves.
	return stored && (len(q.route.New()) == 0 || majority(q.route.New()))
}

// GiveUp ends the operation, with what each node that did not answer said.
func (q *Quorum[V]) GiveUp(cause error) {
	errs := []error{cause}
	for _, rep := range q.replicas {
		switch {
		case rep.state == failed:
			errs = append(errs, fmt.Errorf("node %s: %w", rep.ID, rep.err))
		case rep.err != nil:
			// Only the text: one node's refusal does not make the whole a refusal.
			errs = append(errs, fmt.Errorf("node %s: %s", rep.ID, rep.err.Error()))
		case rep.state == asked:
			errs = append(errs, fmt.Errorf("node %s has not answered", rep.ID))
		}
	}
	if q.op == guard.Write && lease.RaisedQuorum(q.ring, q.route) != 0 {
		errs = append(errs, lease.TooFewOwners(q.ring, q.route))
	}
	q.fail(fmt.Errorf("too few replicas answered: %w", errors.Join(errs...)))
}

func (q *Quorum[V]) fail(err error) {
	if q.sent {
		err = fmt.Errorf("%w: %w", guard.ErrUnknown, err)
	}
	q.Done, q.Err = true, err
}

// Transient reports whether asking again could give another answer.
func Transient(err error) bool {
	if status, ok := errors.AsType[*guard.StatusError](err); ok {
		return status.Temporary()
	}
	_, refused := errors.AsType[*guard.Refusal](err)
	return refused || errors.Is(err, guard.ErrUnknown)
}
