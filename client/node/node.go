// Package node is what a member of a ring embeds. It holds the lease, guards
// requests, and moves ranges in and out of the application's Store when it is
// safe to. It never looks inside the data: merging by stamp is the Store's job.
//
//	n, err := node.Start(ctx, node.Config{...})
//	defer n.Close()
//	mux.Handle("/kv", n.Guard(handler))
//	mux.Handle(node.PeersPath, n.Peers())
//
// Callers reach it through client/call.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/client/load"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// ErrClosed is returned by calls that wait, once the node is closed.
var ErrClosed = errors.New("the node is closed")

// Node is a running node. It is safe for concurrent use.
type Node struct {
	gate   *handoff.Gate
	config Config
	log    *slog.Logger
	client *client.Client
	admin  *admin.Client
	load   *load.Reporter
	peers  *http.Client
	dir    *directory // nil if stateless
	uid    string
	began  time.Time

	// open ends when Close is called, and life once the node has stopped.
	open, life   context.Context
	closing, end context.CancelFunc
	tasks        sync.WaitGroup
	closeOnce    sync.Once
	wake         chan struct{}
	timer        *time.Timer

	mu      sync.Mutex
	core    *handoff.Core
	changed chan struct{} // closed and replaced after each update
	jobs    map[*handoff.Job]context.CancelFunc
	owners  map[*owner]struct{}
	losses  uint64
	// seen is the tag of the duties that the core has been told.
	seen string
	// renewed is when the last renewal that succeeded was sent.
	renewed time.Duration
	// leaseErr is why there is no lease. joinErr is why the last join failed, and
	// addrErr why the last correction of the address did.
	leaseErr, joinErr, addrErr error
	// leaves counts the calls of Leave that have not failed.
	leaves int
}

// Start returns once the node has a lease and the ring; ctx bounds only that
// wait, which lasts up to lease_ttl after a crash. A node that the ring does not
// know then asks to join, so serve its handlers at once, and call Ready to learn
// how that went. A restart moves nothing.
func Start(ctx context.Context, config Config) (*Node, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	n := &Node{
		config: config, began: time.Now(), peers: config.PeerClient,
		log:  cmp.Or(config.Logger, slog.Default()).With("ring", config.Ring, "node", config.ID),
		wake: make(chan struct{}, 1), changed: make(chan struct{}),
		jobs: map[*handoff.Job]context.CancelFunc{}, owners: map[*owner]struct{}{},
	}
	if n.peers == nil {
		n.peers = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}}
	}
	n.life, n.end = context.WithCancel(context.WithoutCancel(ctx))
	n.open, n.closing = context.WithCancel(n.life)
	if err := n.start(ctx); err != nil {
		n.Close()
		return nil, fmt.Errorf("node %s: %w", config.ID, err)
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) error {
	claim, disk, err := n.connect(ctx)
	if err != nil {
		return err
	}
	n.load = load.Start(n.admin, n.client.Ring(), load.Config{Name: n.config.ID, SendKeys: n.config.SendKeys, Logger: n.log})
	n.timer = time.AfterFunc(time.Hour, n.poke)
	n.core = handoff.New(handoff.Config{
		ID: n.config.ID, Claim: claim, Disk: disk, Copies: cmp.Or(n.config.Copies, 4), Clock: n.now, Drained: n.poke,
	})
	n.gate, n.uid = &n.core.Gate, claim.UID
	n.core.Offer(n.client.Ring())
	for _, task := range []func(){n.follow, n.keepLease, n.report, n.keepMembership} {
		n.tasks.Go(task)
	}
	var failure error
	err = n.await(ctx, func() bool {
		failure = n.leaseErr
		if trouble := n.core.Report().Error; trouble != "" {
			failure = errors.New(trouble)
		}
		return n.core.Ring() != nil || refusedForGood(failure)
	})
	if err != nil || refusedForGood(failure) {
		return errors.Join(err, failure)
	}
	return nil
}

// connect opens the directory and dials the ring that it belongs to.
func (n *Node) connect(ctx context.Context) (claim lease.Claim, disk handoff.Disk, err error) {
	c := &n.config
	follow := client.Config{Endpoints: c.Endpoints, Ring: c.Ring, Token: c.Token, HTTPClient: c.HTTPClient}
	if !c.Stateless {
		if n.dir, err = openDirectory(c.Dir, c.Ring, c.ID); err != nil {
			return claim, disk, err
		}
		follow.UID, follow.File = n.dir.UID, n.dir.ringFile()
	}
	if n.client, err = client.Dial(ctx, follow); err != nil {
		return claim, disk, err
	}
	// A grant would wait long for a coordinator that the client has just passed over.
	endpoints := rest.StartingAt(c.Endpoints, n.client.Status().Endpoint)
	if n.admin, err = admin.New(admin.Config{Endpoints: endpoints, Token: c.Token, HTTPClient: c.HTTPClient}); err != nil {
		return claim, disk, err
	}
	r := n.client.Ring()
	// As at the coordinator, an address that the ring already has is not checked.
	if self, _ := r.Node(c.ID); self.Addr != c.Addr {
		if err := ring.CheckAddr(c.Addr); err != nil {
			return claim, disk, err
		}
	}
	switch handoff := r.Settings().Handoff; {
	case handoff == ring.Timed:
		return claim, disk, fmt.Errorf("ring %s is timed, so its nodes run none of this: join them with ringward join", c.Ring)
	case handoff != ring.Exclusive && (c.Acquire != nil || c.Release != nil):
		return claim, disk, fmt.Errorf("ring %s is %s, so no key has a single owner: Acquire and Release need handoff exclusive", c.Ring, handoff)
	case c.Stateless:
		return lease.Claim{UID: r.UID(), Stateless: true}, disk, nil
	}
	err = n.dir.bind(r.UID())
	return lease.Claim{UID: r.UID(), Storage: n.dir.Storage, DiskEpoch: n.dir.Epoch}, n.dir.Disk, err
}

// Client returns the node's own client, for lookups and for client/call. Close
// closes it.
func (n *Node) Client() *client.Client { return n.client }

// Close stops serving, waits for the admitted requests and the callbacks, and
// then releases the lease. The node stays a member and keeps its ranges; to give
// them away, call Leave first. Do not call it from a handler or a callback.
func (n *Node) Close() (err error) {
	n.closeOnce.Do(func() {
		n.closing()
		if n.core != nil {
			n.update(n.core.Stop)
			_ = n.await(n.life, func() bool { call, _ := n.core.Call(); return call == handoff.Exit })
			n.timer.Stop()
			n.load.Close()
		}
		n.end()
		n.tasks.Wait()
		if n.client != nil {
			err = n.client.Close()
		}
		if n.admin != nil {
			n.admin.Close()
		}
		if n.config.PeerClient == nil {
			n.peers.CloseIdleConnections()
		}
		if n.dir != nil {
			err = errors.Join(err, n.dir.lock.Unlock())
		}
	})
	return err
}

func (n *Node) now() time.Duration { return time.Since(n.began) }

func (n *Node) poke() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// follow feeds the core its epochs and its timers.
func (n *Node) follow() {
	for epochs := n.client.Watch(n.life); ; {
		select {
		case r, open := <-epochs:
			if !open {
				epochs = nil
				continue
			}
			n.update(func() { n.core.Offer(r) })
		case <-n.wake:
			n.update(func() {})
		case <-n.life.Done():
			return
		}
	}
}

// update tells the core something, carries out what follows, and wakes whoever waits.
func (n *Node) update(tell func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	tell()
	start, cancel := n.core.Next()
	n.endOwnerships()
	for _, j := range start {
		ctx := n.track(n.life, j)
		n.tasks.Go(func() { n.finish(ctx, j, n.run(ctx, j)) })
	}
	for _, j := range cancel {
		n.jobs[j]()
	}
	if at := n.core.Wake(); at != 0 {
		n.timer.Reset(at - n.now())
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// await returns once done, which is called under the lock, is true.
func (n *Node) await(ctx context.Context, done func() bool) error {
	for {
		n.mu.Lock()
		ok, changed := done(), n.changed
		n.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-n.life.Done():
			return ErrClosed
		}
	}
}
