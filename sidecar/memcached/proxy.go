// Package memcached is a proxy for memcached's text protocol. It routes keys by a
// timed ring, and moves their entries when the ring changes. It never alters a
// value, and never changes the ring.
//
// Proxies do not talk to each other. They agree through a record that each server
// holds (record.go), by these rules:
//
//  1. One server answers for a key: its old owner until cutover, and then its new one.
//  2. A server is used only once its record has the proxy's epoch. The record is read
//     again behind every request, so a proxy that lags finds out before it answers.
//  3. What a server held before it gained a key is a leftover, and is never served.
//  4. In cutover, an entry is moved before any command for its key runs (move.go).
//  5. Moves begin once the writes that run on the old owner have ended (gate.go).
package memcached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

const (
	// DefaultTimeout is the default of Config.Timeout.
	DefaultTimeout = time.Second
	// DefaultClientTimeout is the default of Config.ClientTimeout.
	DefaultClientTimeout = 10 * time.Second
	// pollEvery is how often each server's record is read when no request does it.
	pollEvery = 250 * time.Millisecond
)

// Config says which ring to serve. Only Client is needed.
type Config struct {
	// Client follows the ring. Its Observe is called after the proxy has taken each epoch.
	Client client.Config
	// Timeout is how long a server may take to answer.
	Timeout time.Duration
	// ClientTimeout is how long a client may take to finish a request, or to read a reply.
	ClientTimeout time.Duration
	// Log is slog.Default() if it is nil.
	Log *slog.Logger
}

// Proxy serves one ring.
type Proxy struct {
	config  Config
	log     *slog.Logger
	client  *client.Client
	admin   *admin.Client
	history history
	// ownKeys is the prefix of the keys that proxies keep on the servers.
	ownKeys string
	// takeover is the epoch in which a proxy first served this ring.
	takeover uint64

	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	// started is closed once client and takeover are set.
	started chan struct{}

	view atomic.Pointer[view]
	// newest is the highest epoch that a server's record has shown.
	newest atomic.Uint64
	// refusal is why no request may be served, or nil.
	refusal atomic.Pointer[error]

	mu      sync.Mutex
	servers map[string]*server // by address; also those that have just left
	changed chan struct{}      // closed and replaced when anything that is awaited changes
}

// Dial returns a proxy once it has the ring; ctx bounds only that wait.
func Dial(ctx context.Context, config Config) (*Proxy, error) {
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.ClientTimeout = cmp.Or(config.ClientTimeout, DefaultClientTimeout)
	follow := config.Client
	adminClient, err := admin.New(admin.Config{Endpoints: follow.Endpoints, Token: follow.Token, HTTPClient: follow.HTTPClient, NoDiscovery: follow.NoDiscovery})
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		config: config, log: cmp.Or(config.Log, slog.Default()), admin: adminClient,
		history: history{admin: adminClient, name: follow.Ring, recent: map[uint64]*ring.Ring{}},
		ownKeys: ownKeysOf(follow.Ring), started: make(chan struct{}),
		servers: map[string]*server{}, changed: make(chan struct{}),
	}
	p.life, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	follow.Observe = func(r *ring.Ring) {
		p.observe(r)
		if config.Client.Observe != nil {
			config.Client.Observe(r)
		}
	}
	p.client, err = client.Dial(ctx, follow)
	if err != nil {
		p.Close()
		return nil, err
	}
	r := p.client.Ring()
	if r.Settings().Handoff != ring.Timed {
		p.Close()
		return nil, fmt.Errorf("ring %s has handoff %s, and memcached servers need a ring that was created with --handoff timed", r.Name(), r.Settings().Handoff)
	}
	p.takeover = p.findTakeover(r)
	close(p.started)
	p.tasks.Go(p.watchContact)
	return p, nil
}

// Close ends the proxy's work on the servers. Call it after Serve has returned.
func (p *Proxy) Close() {
	if p.client != nil {
		p.client.Close()
	}
	p.stop()
	p.tasks.Wait()
	p.admin.Close()
}

// Serve answers clients until ctx ends. Then it closes the listener, and returns
// once the requests that it has begun are answered.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			sessions.Go(func() { p.serveClient(ctx, conn) })
		case ctx.Err() != nil:
			return nil // the listener was closed above
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as too many open files
			p.log.Warn("cannot accept a connection", "err", err)
			sleep(ctx, pollEvery)
		}
	}
}

// announce wakes whoever awaits a condition.
func (p *Proxy) announce() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.changed = make(chan struct{})
}

// await reports whether a condition came to hold in time. The time is enough for
// the proxy to find that a server hangs, and to go on without it.
func (p *Proxy) await(holds func() bool) bool {
	limit := time.NewTimer(2 * p.config.Timeout)
	defer limit.Stop()
	for {
		p.mu.Lock()
		changed := p.changed
		p.mu.Unlock()
		if holds() {
			return true
		}
		select {
		case <-changed:
		case <-limit.C:
			return holds()
		case <-p.life.Done():
			return false
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
