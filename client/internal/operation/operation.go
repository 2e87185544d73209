// Package operation is all that a caller decides: whom to ask, when it has
// heard enough, and what to redo. It does no I/O, starts no goroutine and reads
// no clock, so the simulation runs it as it is.
package operation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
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

// IsRepair reports whether a read sends this, to a replica that had an older value.
func (s *Send[V]) IsRepair() bool { return s.round == noRound }

// Quorum is one read or write on a shared ring.
type Quorum[V any] struct {
	// Done says that Value, Stamp and Err are final. A read may still ask for
	// repairs after that.
	Done  bool
	Value V
	Stamp guard.Stamp
	Err   error
	// HeedsFloors is to be set in a write to a store that may purge deletes.
	HeedsFloors bool

	key     string
	isWrite bool
	// byHash says that the operation has no key, and is routed by hash.
	byHash bool
	hash   uint64
	// writer and serial are the last two parts of a write's stamp.
	writer, serial uint64
	// sent says that some node has been asked to store the write.
	sent bool

	ring  *ring.Ring
	route ring.Route
	// op is what the replicas are asked. A write first reads their stamps, so this
	// is Write only once it has its own.
	op guard.Op
	// A round is one op under one version. Answers count only in their own round.
	round    int
	replicas []replica
	// highest is the highest stamp that has been read.
	highest guard.Stamp
	// floor is the highest that has been read.
	floor purge.Floor
	// doubted is the stamp that a read found in its last round, and did not believe.
	doubted guard.Stamp
}

type replica struct {
	ring.Owner
	state state
	stamp guard.Stamp
	floor purge.Floor
	err   error
}

// needsAsking reports whether to send to the replica, which is now at addr.
func (rep *replica) needsAsking(addr string) bool {
	moved := rep.Addr != addr
	return rep.state == unasked || rep.state != answered && moved
}

type state uint8

const (
	unasked state = iota // also after a failure that is worth retrying
	asked
	answered
	failed
)

// noRound marks a repair, whose answer counts for nothing.
const noRound = 0

// NewRead returns a read of a key.
func NewRead[V any](key string) *Quorum[V] { return &Quorum[V]{key: key, op: guard.Read} }

// NewReadAt returns a read of the range that has a hash. Its tickets have no key.
func NewReadAt[V any](hash uint64) *Quorum[V] {
	return &Quorum[V]{byHash: true, hash: hash, op: guard.Read}
}

// NewWrite returns a write. No two writes may have the same writer and serial.
func NewWrite[V any](key string, value V, writer, serial uint64) *Quorum[V] {
	return &Quorum[V]{key: key, op: guard.Read, isWrite: true, Value: value, writer: writer, serial: serial}
}

// Route starts the operation, or takes it up again: whole if the key's range has
// changed, and otherwise only with the nodes that gave no answer.
func (q *Quorum[V]) Route(r *ring.Ring) []Send[V] {
	if q.Done {
		return nil
	}
	redo := q.ring == nil || q.Stale(r)
	q.ring = r
	q.route = q.routeIn(r)
	if redo && q.mustReadFloorsAgain() {
		q.op = guard.Read
	}
	if redo {
		q.begin()
	}
	return q.ask()
}

// Stale reports whether a ring would route the operation anew.
func (q *Quorum[V]) Stale(r *ring.Ring) bool {
	return q.routeIn(r).Version != q.route.Version || r.Settings().Replicas != q.ring.Settings().Replicas
}

func (q *Quorum[V]) routeIn(r *ring.Ring) ring.Route {
	if q.byHash {
		return r.RouteOfHash(q.hash)
	}
	return r.Route(q.key)
}

// Stamping reports whether the operation is a write that has yet to choose its stamp, or
// to check it against the floors.
func (q *Quorum[V]) Stamping() bool { return q.isWrite && q.op == guard.Read && !q.Done }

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
	if q.op == guard.Write {
		q.sent = true
	}
	for i, to := range q.targets() {
		if rep := &q.replicas[i]; rep.needsAsking(to.Addr) {
			rep.Owner = to
			rep.state = asked
			sends = append(sends, q.send(to, q.op, q.round))
		}
	}
	return sends
}

func (q *Quorum[V]) send(to ring.Owner, op guard.Op, round int) Send[V] {
	ticket := guard.Ticket{UID: q.ring.UID(), Node: to.ID, Addr: to.Addr, Key: q.key, Op: op, Version: q.route.Version}
	s := Send[V]{Ticket: ticket, round: round}
	if op == guard.Write {
		s.Value, s.Stamp = q.Value, q.Stamp
	}
	return s
}

// Answer takes the outcome of a Send, and returns what to send next.
func (q *Quorum[V]) Answer(s Send[V], value V, stamp guard.Stamp, err error) []Send[V] {
	rep := q.awaited(s)
	if rep == nil {
		return nil
	}
	rep.err = err
	if err != nil {
		q.noteFailure(rep)
		return nil
	}
	rep.state = answered
	rep.stamp = stamp
	if q.Done {
		return q.repairs()
	}
	if q.op == guard.Read && stamp.After(q.highest) {
		q.highest = stamp
		if !q.isWrite {
			q.Value, q.Stamp = value, stamp
		}
	}
	if !q.enough(hasAnswered) {
		return nil
	}
	if q.isWrite && q.op == guard.Read {
		return q.startStoring()
	}
	if q.doubtsValue() {
		return q.readAgain()
	}
	q.Done = true
	return q.repairs()
}

// startStoring follows a write's reading.
func (q *Quorum[V]) startStoring() []Send[V] {
	// The stamp is chosen once. With another, a write that is redone could
	// take effect twice, around somebody else's.
	if q.Stamp.IsZero() {
		q.Stamp = guard.NewStamp(q.floor.CountAfter(q.highest), q.writer, q.serial)
	}
	if !q.floor.Admits(q.Stamp) {
		q.fail(errOvertaken)
		return nil
	}
	q.op = guard.Write
	q.begin()
	return q.ask()
}

// awaited returns the replica that a Send went to, or nil if its answer is of no use.
func (q *Quorum[V]) awaited(s Send[V]) *replica {
	if s.round != q.round || q.Err != nil {
		return nil
	}
	i := slices.IndexFunc(q.replicas, func(rep replica) bool { return rep.ID == s.Node })
	if i < 0 || q.replicas[i].state == answered {
		return nil
	}
	return &q.replicas[i]
}

func (q *Quorum[V]) noteFailure(rep *replica) {
	if Transient(rep.err) {
		rep.state = unasked
	} else {
		rep.state = failed
	}
	if !q.Done && !q.enough(mayAnswer) {
		q.GiveUp(nil)
	}
}

// repairs sends what a read found to the replicas that answered with less.
func (q *Quorum[V]) repairs() (sends []Send[V]) {
	if q.isWrite {
		return nil
	}
	for i := range q.replicas {
		if rep := &q.replicas[i]; rep.state == answered && q.Stamp.After(rep.stamp) {
			rep.stamp = q.Stamp
			sends = append(sends, q.send(rep.Owner, guard.Write, noRound))
		}
	}
	return sends
}

func hasAnswered(s state) bool { return s == answered }
func mayAnswer(s state) bool   { return s != failed }

// enough reports whether the replicas whose state counts are a quorum for the round.
func (q *Quorum[V]) enough(counts func(state) bool) bool {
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
	q.Done = true
	q.Err = err
}

// finalError is an error of another protocol than HTTP, which can say that it is the
// node's last word although it wraps guard.ErrUnknown.
type finalError interface {
	error
	Final() bool
}

// Transient reports whether asking again could give another answer.
func Transient(err error) bool {
	if status, ok := errors.AsType[*guard.StatusError](err); ok {
		return status.Temporary()
	}
	if failure, ok := errors.AsType[finalError](err); ok && failure.Final() {
		return false
	}
	_, refused := errors.AsType[*guard.Refusal](err)
	return refused || errors.Is(err, guard.ErrUnknown)
}
