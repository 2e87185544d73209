package memcache

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

// placeholderSeconds is how long an empty item stays if no copy replaces it.
const placeholderSeconds = 10

// Cache keeps its hits while ranges move, and serves nothing that a server kept
// from an earlier time as the owner. It is safe for concurrent use.
type Cache struct {
	client  *client.Client
	view    atomic.Pointer[view]
	timeout time.Duration
}

// Dial follows a ring. Each call to a server may take as long as timeout.
func Dial(ctx context.Context, config client.Config, timeout time.Duration) (*Cache, error) {
	c := &Cache{timeout: timeout}
	c.view.Store(emptyView())
	config.Observe = c.observe
	ringClient, err := client.Dial(ctx, config)
	if err != nil {
		return nil, err
	}
	c.client = ringClient
	return c, nil
}

// observe is called with each epoch. It closes the connections to servers that have left.
func (c *Cache) observe(r *ring.Ring) {
	before := c.view.Load()
	next := before.next(r, c.timeout)
	c.view.Store(next)
	for addr, server := range before.servers {
		if next.servers[addr] == nil {
			_ = server.Close()
		}
	}
}

// Close closes the connections.
func (c *Cache) Close() error {
	err := c.client.Close()
	for _, server := range c.view.Load().servers {
		err = errors.Join(err, server.Close())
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
	found, err := v.getFrom(owner, key, route)
	if errors.Is(err, gomemcache.ErrCacheMiss) && v.mayAskOldOwner(route, owner) {
		found, err = v.copyFromOldOwner(owner, key, route)
	}
	return found.value, err
}

// Set stores a value for about ttl, which memcached counts in whole seconds.
// Zero is for as long as there is room.
func (c *Cache) Set(key string, value []byte, ttl time.Duration) error {
	var expires int64
	if ttl != 0 {
		expires = time.Now().Add(ttl).Unix() + 1 // rounded up
	}
	v := c.view.Load()
	return v.write(key, v.newItem(key, value, expires))
}

// Delete removes a key from its old and new owners. After an error, it may still be served.
func (c *Cache) Delete(key string) error { return c.view.Load().write(key, nil) }

// getFrom reads a key from one server. An entry that may be out of date is a miss.
func (v *view) getFrom(owner ring.Owner, key string, route ring.Route) (entry, error) {
	item, err := v.servers[owner.Addr].Get(key)
	if err != nil {
		return entry{}, err
	}
	found, ok := v.currentEntry(item, route, owner)
	if !ok {
		return entry{}, gomemcache.ErrCacheMiss
	}
	return found, nil
}

// mayAskOldOwner reports whether a key has just moved to owner. Once the overlap is
// over, other clients stop deleting from the old owner. So this client stops
// reading from it then, even if it has not heard of the next epoch.
func (v *view) mayAskOldOwner(route ring.Route, owner ring.Owner) bool {
	hasMoved := route.Moving() && route.Old()[0] != owner
	return hasMoved && time.Since(v.phaseBegan) < time.Duration(v.Settings().Overlap)
}

// copyFromOldOwner reads a key from its old owner, and copies it to the new one.
//
// The copy must not undo a Set or Delete that runs at the same time. So it is a
// compare-and-swap, on an item that was read from the new owner beforehand. A write
// goes to the old owner first. If it comes too late for the read there, it reaches
// the new owner later still, and either fails the swap or overwrites the copy.
func (v *view) copyFromOldOwner(newOwner ring.Owner, key string, route ring.Route) (entry, error) {
	newServer := v.servers[newOwner.Addr]
	// A swap needs an item to replace. An empty one has no header, so it reads as a miss.
	_ = newServer.Add(&gomemcache.Item{Key: key, Expiration: placeholderSeconds})
	placeholder, err := newServer.Get(key)
	canSwap := err == nil
	if canSwap {
		if found, ok := v.currentEntry(placeholder, route, newOwner); ok {
			return found, nil // somebody has stored a value meanwhile
		}
	}

	old, err := v.getFrom(route.Old()[0], key, route)
	if err != nil {
		return entry{}, gomemcache.ErrCacheMiss // the old owner may be gone already
	}
	if canSwap {
		copied := v.newItem(key, old.value, old.expires)
		copied.CasID = placeholder.CasID
		_ = newServer.CompareAndSwap(copied) // if it fails, something newer is there
	}
	return old, nil
}

// write stores an item on the owners that serve reads, and deletes the key from
// the others. A nil item deletes it from all. Old owners come first, which
// copyFromOldOwner relies on.
func (v *view) write(key string, item *gomemcache.Item) error {
	route := v.Route(key)
	owners := route.Write()
	if route.Moving() {
		owners = slices.Concat(route.Old(), route.New())
	}
	if len(owners) == 0 {
		return gomemcache.ErrNoServers
	}
	var errs []error
	for _, owner := range owners {
		server := v.servers[owner.Addr]
		var err error
		if item != nil && slices.Contains(route.Read(), owner) {
			err = server.Set(item)
		} else {
			err = deleteIfPresent(server, key)
		}
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func deleteIfPresent(server *gomemcache.Client, key string) error {
	err := server.Delete(key)
	if errors.Is(err, gomemcache.ErrCacheMiss) {
		return nil
	}
	return err
}
