package node

import (
	"context"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring/lease"
)

func refusedForGood(err error) bool {
	return rest.Final(err) && admin.StatusOf(err) != http.StatusLocked
}

// pauses space out calls that fail, closely enough that a lease outlasts several.
func (n *Node) pauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 20 * time.Millisecond, MaxInterval: n.ttl() / 8, Multiplier: 2, RandomizationFactor: 0.5,
	}
}

// timeout bounds a call about a lease, and leaves time for another if it stalls.
func timeout(ttl time.Duration) time.Duration { return max(ttl/3, time.Second) }

func (n *Node) ttl() time.Duration { return time.Duration(n.client.Ring().Settings().LeaseTTL) }

func sleep(ctx context.Context, d time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	<-ctx.Done()
}

// keepLease gets, renews and releases leases as the core asks. Its renewals wait
// at the coordinator for new duties.
func (n *Node) keepLease() {
	var failing bool
	// unreleased would keep the next grant waiting: after an outage, etcd gives
	// every lease its whole time again.
	var unreleased *handoff.Lease
	for pause := n.pauses(); ; {
		var call handoff.Call
		var l *handoff.Lease
		if n.await(n.life, func() bool { call, l = n.core.Call(); return call != handoff.NoCall }) != nil {
			return
		}
		var err error
		switch call {
		case handoff.Exit:
			return
		case handoff.Grant:
			if unreleased != nil {
				err = n.release(n.open, unreleased, timeout(n.ttl()))
			}
			if err == nil {
				unreleased, err = nil, n.grant()
			}
		case handoff.GiveUp:
			// Close waits for this, and a lease that is not released expires.
			if n.release(n.life, l, time.Second) != nil {
				unreleased = l
			}
			n.update(func() { n.core.Ended(l) })
		case handoff.Renew:
			err = n.renew(l, !failing, true)
		}
		if err != nil && !failing && n.open.Err() == nil {
			n.log.Warn("cannot get or renew the lease; trying again", "error", err)
		}
		if failing = err != nil; failing {
			n.whileCalling(call, l, func(ctx context.Context) { sleep(ctx, pause.NextBackOff()) })
		} else {
			pause.Reset()
		}
	}
}

// whileCalling runs f with a context that ends once the core asks for another call.
func (n *Node) whileCalling(call handoff.Call, l *handoff.Lease, f func(context.Context)) {
	ctx, cancel := context.WithCancel(n.life)
	defer cancel()
	n.tasks.Go(func() {
		defer cancel()
		_ = n.await(ctx, func() bool { now, about := n.core.Call(); return now != call || about != l })
	})
	f(ctx)
}

func (n *Node) grant() error {
	n.mu.Lock()
	claim := n.core.Claim()
	n.mu.Unlock()
	sent, ttl := n.now(), n.ttl()
	ctx, cancel := context.WithTimeout(n.open, 2*ttl)
	defer cancel()
	reply, err := n.admin.Grant(ctx, n.config.Ring, n.config.ID, claim, ttl/2)
	n.update(func() {
		if n.leaseErr = err; err == nil {
			n.seen = ""
			n.client.Expect(reply.Epoch)
			n.core.Granted(sent, &reply)
		}
	})
	return err
}

// renew renews and reports. Only one caller may heed the reply's duties, so that
// the core learns them in order.
func (n *Node) renew(l *handoff.Lease, wait, heed bool) (err error) {
	n.mu.Lock()
	ttl, renewed := l.TTL, n.renewed
	renewal := admin.Renewal{Lease: l.ID, Report: n.core.Report(), Seen: n.seen, Hedge: ttl / 10, Brief: true}
	n.mu.Unlock()
	if wait && renewal.Seen != "" { // the first may be what brings the lease into force
		// The reply is due by the middle of the lease, which leaves the rest for failures.
		renewal.Wait = max(0, min(ttl/4, renewed+ttl/2-n.now())).Truncate(time.Millisecond)
	}
	n.whileCalling(handoff.Renew, l, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, renewal.Wait+timeout(ttl))
		defer cancel()
		sent := n.now()
		reply, failure := n.admin.Renew(ctx, n.config.Ring, n.config.ID, renewal)
		switch admin.StatusOf(failure) {
		case http.StatusGone, http.StatusNotFound:
			n.log.Warn("the lease has ended; getting another")
			n.update(func() { n.core.Ended(l) })
		default:
			if err = failure; err == nil {
				n.client.Expect(reply.Epoch)
				n.update(func() {
					if reply.Unchanged = reply.Unchanged || !heed; heed {
						n.seen = reply.Tag
					}
					n.renewed = max(n.renewed, sent)
					n.core.Renewed(l, sent, &reply)
				})
			}
		}
	})
	return err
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

// report sends what the coordinator may be waiting for at once, beside the
// renewal that is being held. Progress alone can wait for the next.
func (n *Node) report() {
	var sent lease.Report
	var under *handoff.Lease
	for pause := n.pauses(); ; {
		var report lease.Report
		var l *handoff.Lease
		if n.await(n.open, func() bool {
			var call handoff.Call
			call, l = n.core.Call()
			report = n.core.Report()
			report.Progress = 0
			return call == handoff.Renew && (report != sent || l != under)
		}) != nil || n.open.Err() != nil {
			return
		}
		if n.renew(l, false, false) == nil {
			sent, under = report, l
			pause.Reset()
		} else {
			sleep(n.open, pause.NextBackOff())
		}
	}
}
