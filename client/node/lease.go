package node

import (
	"context"
	"net/http"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// refusedForGood reports whether asking for a lease again would not help. A 423
// ends when the node's earlier lease does.
func refusedForGood(err error) bool {
	return rest.Final(err) && admin.StatusOf(err) != http.StatusLocked
}

// leaseCallTimeout bounds a call about a lease, and leaves time for another if it stalls.
func leaseCallTimeout(ttl time.Duration) time.Duration { return max(ttl/3, time.Second) }

// keepLease gets, renews and releases leases as the core asks.
func (n *Node) keepLease() {
	pause := n.newBackOff()
	failing := false
	// unreleased is a lease whose release failed. It would keep the next grant
	// waiting: after an outage, etcd gives every lease its whole time again.
	var unreleased *handoff.Lease
	for {
		call, l := n.awaitCall()
		var err error
		switch call {
		case handoff.Exit:
			n.saveDebts()
			return
		case handoff.Grant:
			if unreleased != nil {
				err = n.release(n.open, unreleased, leaseCallTimeout(n.leaseTTL()))
			}
			if err == nil {
				unreleased = nil
				err = n.grant()
			}
		case handoff.GiveUp:
			// The limit is short, since Close waits for this. A lease that is not released expires.
			if err := n.release(n.life, l, time.Second); err != nil {
				unreleased = l
			}
			n.update(func() { n.core.Ended(l) })
		case handoff.Renew:
			// After a failure the lease has less time left, so the reply is wanted at once.
			err = n.renew(l, renewOptions{takeDuties: true, waitForDuties: !failing})
		}
		if err == nil {
			failing = false
			pause.Reset()
			continue
		}
		if !failing && n.open.Err() == nil {
			n.log.Warn("cannot get or renew the lease; trying again", "error", err)
		}
		failing = true
		ctx, cancel := n.untilCallChanges(call, l)
		sleep(ctx, pause.NextBackOff())
		cancel()
	}
}

// awaitCall returns the next call that the core asks for, or Exit once the node has stopped.
func (n *Node) awaitCall() (call handoff.Call, l *handoff.Lease) {
	err := n.await(n.life, func() bool {
		call, l = n.core.Call()
		return call != handoff.NoCall
	})
	if err != nil {
		return handoff.Exit, nil
	}
	return call, l
}

// untilCallChanges returns a context that ends once the core asks for another call,
// or about another lease.
func (n *Node) untilCallChanges(call handoff.Call, l *handoff.Lease) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(n.life)
	n.tasks.Go(func() {
		defer cancel()
		_ = n.await(ctx, func() bool {
			nextCall, nextLease := n.core.Call()
			return nextCall != call || nextLease != l
		})
	})
	return ctx, cancel
}

func (n *Node) grant() error {
	n.mu.Lock()
	claim := n.core.Claim()
	n.mu.Unlock()
	sent := n.now()
	ttl := n.leaseTTL()
	ctx, cancel := context.WithTimeout(n.open, 2*ttl)
	defer cancel()
	reply, err := n.admin.Grant(ctx, n.config.Ring, n.config.ID, claim, ttl/2)
	n.update(func() {
		n.leaseErr = err
		if err == nil {
			n.dutiesTag = ""
			n.throttle.set(reply.Pace)
			n.client.Expect(reply.Epoch)
			n.core.Granted(sent, &reply)
		}
	})
	return err
}

type renewOptions struct {
	// takeDuties passes the reply's duties on to the core. Only one goroutine may
	// set it, so that the core learns them in order.
	takeDuties bool
	// waitForDuties asks the coordinator to hold its reply until the duties change.
	waitForDuties bool
}

// renew renews a lease, and sends the core's report.
func (n *Node) renew(l *handoff.Lease, options renewOptions) error {
	n.mu.Lock()
	ttl := l.TTL
	renewedAt := n.renewedAt
	renewal := admin.Renewal{Lease: l.ID, Report: n.core.Report(), Seen: n.dutiesTag, Hedge: ttl / 10, Brief: true}
	n.mu.Unlock()
	// The first renewal never waits, since it may be what brings the lease into force.
	if options.waitForDuties && renewal.Seen != "" {
		// The reply is due by the middle of the lease, which leaves the rest for failures.
		untilMiddle := renewedAt + ttl/2 - n.now()
		renewal.Wait = max(0, min(ttl/4, untilMiddle)).Truncate(time.Millisecond)
	}

	ctx, stop := n.untilCallChanges(handoff.Renew, l)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, renewal.Wait+leaseCallTimeout(ttl))
	defer cancel()
	sent := n.now()
	reply, err := n.admin.Renew(ctx, n.config.Ring, n.config.ID, renewal)
	if status := admin.StatusOf(err); status == http.StatusGone || status == http.StatusNotFound {
		n.log.Warn("the lease has ended; getting another")
		n.update(func() { n.core.Ended(l) })
		return nil
	}
	if err != nil {
		return err
	}

	n.client.Expect(reply.Epoch)
	n.update(func() {
		if options.takeDuties {
			n.dutiesTag = reply.Tag
			n.throttle.set(reply.Pace)
		} else {
			reply.Unchanged = true
		}
		n.renewedAt = max(n.renewedAt, sent)
		n.core.Renewed(l, sent, &reply)
	})
	return nil
}

// release fails only if trying again could help.
func (n *Node) release(ctx context.Context, l *handoff.Lease, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := n.admin.Release(ctx, n.config.Ring, n.config.ID, l.ID); !rest.Final(err) {
		return err
	}
	return nil
}

// sendReports sends each new report at once, in a renewal of its own. The one that
// keepLease has sent is being held, and a handoff may be waiting for the news.
func (n *Node) sendReports() {
	pause := n.newBackOff()
	var lastReport lease.Report
	var lastLease *handoff.Lease
	interval := firstProgressAfter
	for {
		report, l, err := n.awaitNews(lastReport, lastLease, interval)
		if err != nil || n.open.Err() != nil {
			return
		}
		if err := n.renew(l, renewOptions{}); err != nil {
			sleep(n.open, pause.NextBackOff())
			continue
		}
		if report.Stalled != "" && report.Stalled != lastReport.Stalled {
			n.log.Warn("a source sends no data; asking another owner too, if there is one", "source", report.Stalled)
		}
		interval = nextProgressAfter(lastReport, report)
		lastReport = report
		lastLease = l
		pause.Reset()
	}
}

// Every renewal carries the progress of a copy. It is also sent by itself: soon after
// the copy has begun, when the leader sizes waves by it, and then for those who watch.
const (
	firstProgressAfter = 500 * time.Millisecond
	// The leader judges a trial after half a second, by the part of the expected bytes that has
	// come. The report that brought the estimate is from a fifth of that time, so one more follows.
	progressAfterEstimate = 250 * time.Millisecond
	progressEvery         = 2 * time.Second
)

// nextProgressAfter takes the last two reports that were sent.
func nextProgressAfter(before, last lease.Report) time.Duration {
	switch {
	case last.Expected != 0 && last.Expected != before.Expected:
		return progressAfterEstimate
	case last.Bytes == 0:
		return firstProgressAfter
	}
	return progressEvery
}

// awaitNews returns the report once it is worth a renewal of its own. More bytes alone
// are that only after an interval.
func (n *Node) awaitNews(last lease.Report, lastLease *handoff.Lease, interval time.Duration) (report lease.Report, l *handoff.Lease, err error) {
	progressDue := n.now() + interval
	timer := time.AfterFunc(interval, n.wake)
	defer timer.Stop()
	err = n.await(n.open, func() bool {
		var call handoff.Call
		call, l = n.core.Call()
		report = n.core.Report()
		due := n.now() >= progressDue
		if due && n.client.Ring().Phase() == ring.Transfer {
			timer.Reset(interval) // the first bytes may be yet to come
		}
		progressed := due && report.Bytes > last.Bytes
		return call == handoff.Renew && (progressed || withoutCounts(report) != withoutCounts(last) || l != lastLease)
	})
	return report, l, err
}

func withoutCounts(report lease.Report) lease.Report {
	report.Progress = 0
	report.Bytes = 0
	return report
}
