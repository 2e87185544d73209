package memcache

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"
	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

// A stored value starts with three numbers: the hash of the ring's uid, the
// epoch under which it was written, and when it expires.
const header = 24

// Cache keeps its hits while ranges move, and serves nothing that a server kept
// from an earlier time as the owner. It is safe for concurrent use.
type Cache struct {
	client  *client.Client
	view    atomic.Pointer[view]
	timeout time.Duration
}

// Dial follows a ring. Each call to a server may take as long as timeout.
func Dial(ctx context.Context, config client.Config, timeout time.Duration) (c *Cache, err error) {
	c = &Cache{timeout: timeout}
	c.view.Store(&view{tenures: []tenure{{Span: ring.Everything}}})
	config.Observe = c.observe
	if c.client, err = client.Dial(ctx, config); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cache) observe(r *ring.Ring) {
	before := c.view.Load()
	next := before.next(r, c.timeout)
	c.view.Store(next)
	for addr, gone := range before.servers {
		if next.servers[addr] == nil {
			_ = gone.Close()
		}
	}
}

// Close closes the connections.
func (c *Cache) Close() error {
	err := c.client.Close()
	for _, s := range c.view.Load().servers {
		err = errors.Join(err, s.Close())
	}
	return err
}

// Get returns a key's value, or gomemcache.ErrCacheMiss.
func (c *Cache) Get(key string) ([]byte, error) {
	v := c.view.Load()
	route := v.Route(key)
	owner, ok := route.Owner()
	if !ok {
		return nil, gomemcache.ErrNoServers
	}
	item, err := v.get(key, route, owner)
	// Once the overlap is over, others no longer delete from the old owner,
	// even if this client has not heard.
	overlaps := route.Moving() && route.Old()[0] != owner && time.Since(v.phaseBegan) < time.Duration(v.Settings().Overlap)
	if overlaps && errors.Is(err, gomemcache.ErrCacheMiss) {
		item, err = v.inherit(key, route, owner)
	}
	if err != nil {
		return nil, err
	}
	return item.Value[header:], nil
}

func (v *view) get(key string, route ring.Route, from ring.Owner) (*gomemcache.Item, error) {
	item, err := v.servers[from.Addr].Get(key)
	if err == nil && !v.current(item, route, from) {
		return nil, gomemcache.ErrCacheMiss
	}
	return item, err
}

// current reports whether a server has had every write since it stored an item.
func (v *view) current(item *gomemcache.Item, route ring.Route, at ring.Owner) bool {
	return len(item.Value) >= header && field(item, 0) == xxhash.Sum64String(v.UID()) && field(item, 1) >= v.since(route.Hash, at.ID)
}

// inherit reads from the old owner, and copies what it finds to the new one.
// It first takes a CAS token there: a Set or Delete that reaches the old owner
// after the read reaches the new one later still, and so beats the copy.
func (v *view) inherit(key string, route ring.Route, owner ring.Owner) (*gomemcache.Item, error) {
	heir := v.servers[owner.Addr]
	_ = heir.Add(&gomemcache.Item{Key: key, Expiration: 10}) // too short to be taken for a value
	token, tokenErr := heir.Get(key)
	if tokenErr == nil && v.current(token, route, owner) {
		return token, nil
	}
	old, err := v.get(key, route, route.Old()[0])
	if err != nil {
		return nil, gomemcache.ErrCacheMiss // the old owner may be gone already
	}
	if tokenErr == nil {
		copied := v.item(key, old.Value[header:], int64(field(old, 2)))
		copied.CasID = token.CasID
		_ = heir.CompareAndSwap(copied) // if it fails, something newer is there
	}
	return old, nil
}

// Set stores a value for about ttl, which memcached counts in whole seconds.
// Zero is for as long as there is room.
func (c *Cache) Set(key string, value []byte, ttl time.Duration) error {
	v, expires := c.view.Load(), int64(0)
	if ttl != 0 {
		expires = time.Now().Add(ttl).Unix() + 1
	}
	return v.write(key, v.item(key, value, expires))
}

// Delete removes a key from its old and new owners. After an error, it may still be served.
func (c *Cache) Delete(key string) error { return c.view.Load().write(key, nil) }

// write stores an item where it is read, and deletes the key elsewhere. Old
// owners come first, which inherit relies on.
func (v *view) write(key string, item *gomemcache.Item) (failed error) {
	route := v.Route(key)
	owners := route.Write()
	if route.Moving() {
		owners = slices.Concat(route.Old(), route.New())
	}
	if len(owners) == 0 {
		return gomemcache.ErrNoServers
	}
	for _, owner := range owners {
		if s := v.servers[owner.Addr]; item != nil && slices.Contains(route.Read(), owner) {
			failed = errors.Join(failed, s.Set(item))
		} else if err := s.Delete(key); !errors.Is(err, gomemcache.ErrCacheMiss) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

func (v *view) item(key string, value []byte, expires int64) *gomemcache.Item {
	stored := make([]byte, 0, header+len(value))
	for _, n := range []uint64{xxhash.Sum64String(v.UID()), v.Epoch(), uint64(expires)} {
		stored = binary.BigEndian.AppendUint64(stored, n)
	}
	return &gomemcache.Item{Key: key, Value: append(stored, value...), Expiration: int32(expires)}
}

func field(item *gomemcache.Item, i int) uint64 { return binary.BigEndian.Uint64(item.Value[8*i:]) }
