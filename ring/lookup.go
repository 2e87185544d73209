package ring

import (
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// Hash returns a key's position on this ring.
func (r *Ring) Hash(key string) uint64 {
	if r.defaultHash {
		return xxhash.Sum64String(key)
	}
	return r.settings.Hash.sum(tagged(key, r.settings.HashTag))
}

// HashBytes is Hash for a key held as bytes.
func (r *Ring) HashBytes(key []byte) uint64 {
	return r.Hash(unsafe.String(unsafe.SliceData(key), len(key)))
}

// Owner returns the first node to read a key from, or false if the ring has no
// members. On a shared ring that is not enough to write: see Route.
func (r *Ring) Owner(key string) (Owner, bool) {
	// Hash and OwnerOfHash are spelled out: the compiler inlines neither, and
	// two more calls would be a quarter of a lookup.
	var hash uint64
	if r.defaultHash {
		hash = xxhash.Sum64String(key)
	} else {
		hash = r.Hash(key)
	}
	if n := r.firstOwnerNumber(hash); n != 0 {
		return r.byNumber[n], true
	}
	return r.RouteOfHash(hash).Owner()
}

// OwnerOfHash is Owner for a key that is already hashed.
func (r *Ring) OwnerOfHash(hash uint64) (Owner, bool) {
	if n := r.firstOwnerNumber(hash); n != 0 {
		return r.byNumber[n], true
	}
	return r.RouteOfHash(hash).Owner()
}

// Route says where a key's reads and writes go.
func (r *Ring) Route(key string) Route { return r.RouteOfHash(r.Hash(key)) }

// RouteOfHash is Route for a key that is already hashed.
func (r *Ring) RouteOfHash(hash uint64) Route {
	e := r.firstInSlot(hash)
	if hash > e.last {
		e = &r.entries[r.position(hash)]
	}
	return Route{Epoch: r.epoch, Hash: hash, Version: e.version, group: e.group}
}

// Route is the answer to a lookup. Its lists are in order of preference, are
// empty while the ring has no members, and must not be modified.
type Route struct {
	Epoch uint64
	Hash  uint64
	// Version is the range's version. A request carries it to the node's guard.
	Version uint64
	group   *group
}

// Owner returns Read()[0], or false if the ring has no members.
func (rt Route) Owner() (Owner, bool) { return rt.group.first, rt.group.first.ID != "" }

// Read returns the nodes to read from.
func (rt Route) Read() []Owner { return rt.group.read }

// Write returns the nodes to write to: while the range moves, old and new.
func (rt Route) Write() []Owner {
	if rt.Moving() {
		return rt.group.moving.write
	}
	return rt.group.read
}

// Moving reports whether the key's range is changing hands.
func (rt Route) Moving() bool { return rt.group.moving != nil }

// Old returns the owners that the range is moving from, or nil.
func (rt Route) Old() []Owner {
	if rt.Moving() {
		return rt.group.moving.old
	}
	return nil
}

// New returns the owners that the range is moving to, or nil.
func (rt Route) New() []Owner {
	if rt.Moving() {
		return rt.group.moving.new
	}
	return nil
}
