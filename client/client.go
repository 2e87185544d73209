// Package client watches a ring's epochs and answers lookups locally. A lookup
// takes no lock, allocates nothing and never touches the network, so it goes on
// working while the coordinator is away. A client never changes a ring and never
// steps back an epoch.
package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/client/metrics"
	"github.com/ringward/ringward/ring"
)

// ErrClosed is returned by WaitFor once the client is closed.
var ErrClosed = errors.New("the client is closed")

// defaultSilence is a little longer than two of a coordinator's keep-alives take.
const defaultSilence = wire.KeepAlive * 12 / 5

// Config says which ring to follow. Only Endpoints and Ring are needed.
type Config struct {
	// Endpoints are the coordinators' URLs, such as "http://127.0.0.1:7400".
	Endpoints []string
	Ring      string
	// UID, if set, refuses any other ring of that name. Otherwise the first
	// ring that the client sees is the only one that it accepts.
	UID string
	// Token is a bearer credential, if the coordinators ask for one.
	Token string
	// HTTPClient is for TLS settings. It must have no Timeout.
	HTTPClient *http.Client
	// NoDiscovery keeps to Endpoints, in their order. Otherwise the client learns the other
	// coordinators that it can verify, and picks one so that clients are spread evenly.
	NoDiscovery bool
	// File, if set, keeps the last ring, so that Dial succeeds during an outage.
	// A ring that a restore displaces is kept in
	// File + ".before-restore".
	File string
	// Silence is how long a connection may say nothing before the client takes
	// it for dead. The default is 12 s; a coordinator speaks every 5 s.
	Silence time.Duration
	// Observe, if set, is called with every epoch that the client applies, in
	// order. No later epoch is applied until it returns.
	Observe func(*ring.Ring)
	// Metrics, if set, is told of the client and of the calls that package call makes with it.
	Metrics metrics.Hook
}

// Client follows one ring. It is safe for concurrent use.
type Client struct {
	ring atomic.Pointer[ring.Ring]

	config Config
	rest   *rest.Caller
	// recorder is nil without Config.Metrics.
	recorder metrics.Recorder
	// life ends when Close is called.
	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	silence silenceTimer

	mu      sync.Mutex
	changed chan struct{} // closed and replaced with each epoch
	status  Status
	// displaced is the last ring that a restore of an older backup replaced.
	displaced *ring.Ring
}

// Dial returns once it has the ring; ctx bounds only that wait. It keeps trying
// while no coordinator answers, and gives up at once if one refuses.
func Dial(ctx context.Context, config Config) (*Client, error) {
	if err := ring.CheckName(config.Ring); err != nil {
		return nil, err
	}
	caller, err := rest.New(rest.Config{Endpoints: config.Endpoints, Token: config.Token, HTTPClient: config.HTTPClient, NoDiscovery: config.NoDiscovery})
	if err != nil {
		return nil, err
	}
	c := &Client{config: config, rest: caller, changed: make(chan struct{})}
	c.silence = silenceTimer{
		limit:      cmp.Or(config.Silence, defaultSilence),
		shortLimit: firstShortLimit,
		choosing:   caller.Len() > 1,
	}
	c.life, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.openMetrics()
	return c, nil
}

// Close stops watching. Lookups go on answering from the last epoch.
func (c *Client) Close() error {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.tasks.Wait()
	c.rest.Close()
	return nil
}

// Ring returns the present epoch. Use it to make several lookups agree.
func (c *Client) Ring() *ring.Ring { return c.ring.Load() }

// Owner returns the first node to read a key from, or false while the ring has
// no members. On a shared ring that is not enough to write: see Route.
func (c *Client) Owner(key string) (ring.Owner, bool) { return c.ring.Load().Owner(key) }

// OwnerOfBytes is Owner for a key held as bytes.
func (c *Client) OwnerOfBytes(key []byte) (ring.Owner, bool) {
	r := c.ring.Load()
	return r.OwnerOfHash(r.HashBytes(key))
}

// OwnerOfHash is Owner for a key that Ring().Hash has hashed.
func (c *Client) OwnerOfHash(hash uint64) (ring.Owner, bool) { return c.ring.Load().OwnerOfHash(hash) }

// Route says whom to read a key from, whom to write it to, and under which version.
func (c *Client) Route(key string) ring.Route { return c.ring.Load().Route(key) }

// RouteOfBytes is Route for a key held as bytes.
func (c *Client) RouteOfBytes(key []byte) ring.Route {
	r := c.ring.Load()
	return r.RouteOfHash(r.HashBytes(key))
}

// RouteOfHash is Route for a key that Ring().Hash has hashed.
func (c *Client) RouteOfHash(hash uint64) ring.Route { return c.ring.Load().RouteOfHash(hash) }

// RouteOfPartition is Route for a partition's number. If the ring has no such
// partition, the error wraps ring.ErrNoSuchPartition.
func (c *Client) RouteOfPartition(partition int) (ring.Route, error) {
	return c.ring.Load().RouteOfPartition(partition)
}

// WaitFor returns once lookups answer from that epoch or a later one.
func (c *Client) WaitFor(ctx context.Context, epoch uint64) error {
	for c.Ring().Epoch() < epoch {
		r, changed := c.ringAndChange()
		if r.Epoch() >= epoch {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return ErrClosed
		}
	}
	return nil
}

// Watch delivers the ring as it is now, and then the newest after each change.
// A slow receiver skips epochs and holds nothing up. The channel is closed when
// ctx ends or the client is closed.
func (c *Client) Watch(ctx context.Context) <-chan *ring.Ring {
	rings := make(chan *ring.Ring)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		close(rings)
		return rings
	}
	c.tasks.Go(func() {
		defer close(rings)
		var sent *ring.Ring
		for {
			r, changed := c.ringAndChange()
			out := rings
			if r == sent {
				out = nil // there is nothing new to send
			}
			select {
			case out <- r:
				sent = r
			case <-changed:
			case <-ctx.Done():
				return
			case <-c.life.Done():
				return
			}
		}
	})
	return rings
}

// ringAndChange returns the present epoch, and a channel that the next one closes.
func (c *Client) ringAndChange() (*ring.Ring, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Ring(), c.changed
}

// publish makes lookups answer from an epoch.
func (c *Client) publish(r *ring.Ring) {
	c.silence.epochArrived(r.Epoch())
	c.mu.Lock()
	previous := c.ring.Swap(r)
	if Displaces(r, previous) {
		c.displaced = previous
	}
	close(c.changed)
	c.changed = make(chan struct{})
	c.mu.Unlock()
	if c.config.Observe != nil {
		c.config.Observe(r)
	}
}
