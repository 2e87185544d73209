// Package node is what a member of a ring embeds. It holds the lease, guards
// requests, and moves ranges in and out of the application's Store when it is
// safe to. It never looks inside the data: merging by stamp is the Store's job.
//
//	n, err := node.Start(ctx, node.Config{...})
//	mux.Handle("/kv", n.Guard(handler))
//	mux.Handle(node.PeersPath, n.Peers())
//	err = n.Serve(ctx, &http.Server{Handler: mux}, listener) // closes the node when ctx ends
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
	"github.com/ringward/ringward/ring/lease"
)

// ErrClosed is returned by calls that wait, once the node is closed.
var ErrClosed = errors.New("the node is closed")

// Node is a running node. It is safe for concurrent use.
type Node struct {
	// gate is the core's. Unlike the core, it is used without mu.
	gate    *handoff.Gate
	config  Config
	log     *slog.Logger
	client  *client.Client
	admin   *admin.Client
	load    *load.Reporter
	peers   *http.Client
	dir     *directory // nil if stateless
	ringUID string
	started time.Time
	// throttle has the ring's pace, and holds copies to its rate.
	throttle throttle
	metrics  metricsHook

	// open ends when the node stops serving, which is after any handover.
	open    context.Context
	endOpen context.CancelFunc
	// life ends later, once the requests have finished and the lease is released.
	life    context.Context
	endLife context.CancelFunc
	tasks   sync.WaitGroup
	closing closing
	// wakeups asks for an update, and wakeTimer does so at the time that the core names.
	wakeups   chan struct{}
	wakeTimer *time.Timer

	floors floorKeeper

	mu sync.Mutex
	// core makes every decision. The rest of Node does the I/O for it.
	core *handoff.Core
	// changed is closed and replaced after each update.
	changed   chan struct{}
	cancelJob map[*handoff.Job]context.CancelFunc
	// ownershipContexts were last checked when the core's Losses was checkedLosses.
	ownershipContexts map[*ownershipContext]struct{}
	checkedLosses     uint64
	// dutiesTag is the tag of the duties that the core has been told.
	dutiesTag string
	// renewedAt is when the last renewal that succeeded was sent.
	renewedAt time.Duration
	// leaseErr is why the last grant failed.
	leaseErr error
	// joinErr is why the last join failed.
	joinErr error
	// addrErr is why the last correction of the address failed.
	addrErr error
	// leaves counts the calls of Leave that have not failed.
	leaves int
}

// Start returns once the node has a lease and the ring; ctx bounds only that
// wait, which lasts up to lease_ttl after a crash. A node that the ring does not
// know then asks to join, so serve its handlers at once, and call Ready to learn
// how that went. A restart moves nothing.
func Start(ctx context.Context, config Config) (*Node, error) {
	if err := config.prepare(); err != nil {
		return nil, err
	}
	n := &Node{
		config:            config,
		log:               cmp.Or(config.Logger, slog.Default()).With("ring", config.Ring, "node", config.ID),
		peers:             config.PeerClient,
		started:           time.Now(),
		closing:           closing{done: make(chan struct{})},
		wakeups:           make(chan struct{}, 1),
		changed:           make(chan struct{}),
		cancelJob:         map[*handoff.Job]context.CancelFunc{},
		ownershipContexts: map[*ownershipContext]struct{}{},
	}
	if n.peers == nil {
		n.peers = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}}
	}
	n.life, n.endLife = context.WithCancel(context.WithoutCancel(ctx))
	n.open, n.endOpen = context.WithCancel(n.life)
	if err := n.start(ctx); err != nil {
		n.Close()
		return nil, fmt.Errorf("node %s: %w", config.ID, err)
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) error {
	if err := n.connect(ctx); err != nil {
		return err
	}
	r := n.client.Ring()
	if err := n.config.checkAgainst(r); err != nil {
		return err
	}
	n.ringUID = r.UID()
	if err := n.makeCore(); err != nil {
		return err
	}
	n.core.Offer(r)
	n.load = load.Start(n.admin, r, load.Config{Name: n.config.ID, SendKeys: n.config.SendKeys, Logger: n.log})
	n.wakeTimer = time.AfterFunc(time.Hour, n.wake) // update sets the real time
	n.tasks.Go(n.feedCore)
	n.tasks.Go(n.keepLease)
	n.tasks.Go(n.sendReports)
	n.tasks.Go(n.keepMembership)
	n.tasks.Go(n.logUnserved)
	return n.awaitFirstEpoch(ctx)
}

// connect opens the directory, and dials the ring that it belongs to.
func (n *Node) connect(ctx context.Context) (err error) {
	c := &n.config
	follow := client.Config{
		Endpoints: c.Endpoints, Ring: c.Ring, Token: c.Token, HTTPClient: c.HTTPClient, NoDiscovery: c.NoDiscovery,
		Metrics: n.hookForClient(),
	}
	if !c.Stateless {
		n.dir, err = openDirectory(c.Dir, c.Ring, c.ID)
		if err != nil {
			return err
		}
		follow.UID = n.dir.UID
		follow.File = n.dir.ringFile()
	}
	n.client, err = client.Dial(ctx, follow)
	if err != nil {
		return err
	}
	// A grant would wait long for a coordinator that the client has just passed over.
	endpoints := rest.StartingAt(c.Endpoints, n.client.Status().Endpoint)
	n.admin, err = admin.New(admin.Config{Endpoints: endpoints, Token: c.Token, HTTPClient: c.HTTPClient, NoDiscovery: c.NoDiscovery})
	return err
}

// makeCore gives the core the node's identity, once that is durable.
func (n *Node) makeCore() error {
	config := handoff.Config{
		ID:      n.config.ID,
		Claim:   lease.Claim{UID: n.ringUID, Stateless: n.config.Stateless},
		Copies:  n.config.Copies,
		Clock:   n.now,
		Drained: n.wake,

		CallPerPartition: n.config.CallPerPartition,
		Purge:            n.purgeConfig(),
	}
	if n.dir != nil {
		if err := n.dir.bind(n.ringUID); err != nil {
			return err
		}
		config.Claim.Storage = n.dir.Storage
		config.Claim.DiskEpoch = n.dir.Epoch
		config.Disk = n.dir.Disk
	}
	if err := n.loadFloors(); err != nil {
		return err
	}
	var err error
	config.Repair, err = n.repairConfig()
	if err != nil {
		return err
	}
	n.core = handoff.New(config)
	n.gate = &n.core.Gate
	n.metrics.gate.Store(n.gate)
	return nil
}

// awaitFirstEpoch returns once the core enforces an epoch, which needs a lease. If
// ctx ends first, the error also says what kept failing.
func (n *Node) awaitFirstEpoch(ctx context.Context) error {
	var failure error
	err := n.await(ctx, func() bool {
		failure = n.leaseErr
		if jobFailure := n.core.Report().Error; jobFailure != "" {
			failure = errors.New(jobFailure)
		}
		return n.core.Ring() != nil || refusedForGood(failure)
	})
	if err != nil || refusedForGood(failure) {
		return errors.Join(err, failure)
	}
	return nil
}

// Client returns the node's own client, for lookups and for client/call. Close
// closes it.
func (n *Node) Client() *client.Client { return n.client }
