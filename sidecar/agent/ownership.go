package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
)

const releaseRetryPause = 100 * time.Millisecond

var errLeaseLost = errors.New("the lease has run out")

// ownershipCall is the body of acquire and release.
type ownershipCall struct {
	Partitions []ownedPartition `json:"partitions"`
}

type ownedPartition struct {
	Partition int    `json:"partition"`
	Fence     string `json:"fence"`
}

func newOwnershipCall(owned []node.Ownership) ownershipCall {
	call := ownershipCall{Partitions: make([]ownedPartition, len(owned))}
	for i, o := range owned {
		call.Partitions[i] = ownedPartition{Partition: o.Partition, Fence: fenceText(o.Fence)}
	}
	return call
}

// fenceText has a fixed width, so that any language or database can compare two as text.
func fenceText(f guard.Fence) string { return fmt.Sprintf("%020d-%020d", f.Version, f.Revision) }

// ownerships passes a node's Acquire and Release on to the application. Both return only
// once it is known what the application holds, since the node acts on their word.
type ownerships struct {
	session *session

	mu sync.Mutex
	// held counts the partitions that the application may be at work on.
	held int
	// first is the one that raised held from zero. All have its lease, or a later one.
	first node.Ownership
	// deadline is when the child must be dead, or zero while it holds nothing.
	deadline time.Time
}

func (o *ownerships) acquire(ctx context.Context, owned []node.Ownership) error {
	s := o.session
	if err := o.hold(owned); err != nil {
		return err
	}
	// An acquire may be slow. It is in the way only once the node wants it no more.
	stopWatching := s.expectLetGoAfter(ctx, namePartitions(owned))
	err := s.callToTheEnd("acquire", newOwnershipCall(owned))
	stopWatching()
	if err != nil {
		// The node releases nothing after an error, and the application may have got halfway.
		o.release(owned)
	}
	return err
}

func (o *ownerships) release(lost []node.Ownership) {
	s := o.session
	defer o.drop(len(lost))
	defer s.expectLetGo(namePartitions(lost))()
	for first := true; ; first = false {
		err := s.callToTheEnd("release", newOwnershipCall(lost))
		if err == nil {
			return
		}
		if !sleep(s.ctx, releaseRetryPause) {
			<-s.letGo
			return
		}
		if first {
			s.log.Warn("the application has not confirmed a release; asking again", "error", err)
		}
	}
}

// hold gives the watchdog its deadline before the application hears of a partition.
func (o *ownerships) hold(owned []node.Ownership) error {
	if err := o.session.failure(); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held == 0 {
		deadline, inForce := owned[0].Deadline()
		if !inForce {
			return errLeaseLost
		}
		o.first = owned[0]
		o.setDeadline(deadline)
	}
	o.held += len(owned)
	return nil
}

func (o *ownerships) drop(count int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held -= count
	if o.held == 0 {
		o.setDeadline(time.Time{})
	}
}

// keepDeadline moves the watchdog's deadline on as the lease is renewed.
func (o *ownerships) keepDeadline(every time.Duration) {
	for sleep(o.session.ctx, every) {
		o.extendDeadline()
	}
}

func (o *ownerships) extendDeadline() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held == 0 {
		return
	}
	deadline, inForce := o.first.Deadline()
	if inForce && deadline.After(o.deadline) {
		o.setDeadline(deadline)
	}
	if time.Now().After(o.deadline) {
		o.session.fail(errPastDeadline) // the watchdog may have been stopped with the application
	}
}

// setDeadline needs the lock.
func (o *ownerships) setDeadline(deadline time.Time) {
	o.deadline = deadline
	if o.session.child == nil {
		return
	}
	if err := o.session.child.setDeadline(deadline); err != nil {
		o.session.fail(err)
	}
}

// expectLetGo has a child killed unless stop is called in time. An application that the
// agent cannot kill is waited for, and the ring shows what it holds up.
func (s *session) expectLetGo(what string) (stop func()) {
	return whenOverdue(s.timeout, func() {
		why := fmt.Errorf("the application has not let go of %s within %s", what, s.timeout)
		if s.child != nil {
			s.fail(why)
		} else {
			s.log.Error("waiting for the application: restart it if that lasts", "why", why)
		}
	})
}

// expectLetGoAfter is expectLetGo, from when ctx ends.
func (s *session) expectLetGoAfter(ctx context.Context, what string) (stop func()) {
	finished := make(chan struct{})
	stopWaiting := context.AfterFunc(ctx, func() {
		defer s.expectLetGo(what)()
		<-finished
	})
	return func() {
		stopWaiting()
		close(finished)
	}
}

func namePartitions(owned []node.Ownership) string {
	if len(owned) == 1 {
		return fmt.Sprintf("partition %d", owned[0].Partition)
	}
	return fmt.Sprintf("partition %d and %d more", owned[0].Partition, len(owned)-1)
}
