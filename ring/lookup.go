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
	// Here and in the other lookups by key, Hash and the usual case are spelled out.
	// The compiler inlines neither, and two more calls would be a quarter of a lookup.
	var hash uint64
	if r.defaultHash {
		hash = xxhash.Sum64String(key)
	} else {
		hash = r.Hash(key)
	}
	if n := r.firstOwnerNumber(hash); n != 0 {
		return r.byNumber[n], true
	}
	return r.OwnerByNumber(r.searchOwnerNumber(hash))
}

// OwnerOfHash is Owner for a key that is already hashed.
func (r *Ring) OwnerOfHash(hash uint64) (Owner, bool) {
	if n := r.firstOwnerNumber(hash); n != 0 {
		return r.byNumber[n], true
	}
	return r.OwnerByNumber(r.searchOwnerNumber(hash))
}

// OwnerNumbers looks up many keys, in little more time than it takes to hash them. It sets
// numbers[i] to the number of the Owner of keys[i], or to 0 if that has none. It panics if
// there are more keys than numbers.
//
// A number is small enough to index a slice, where an id needs a map. It is good for this
// Ring only: another epoch, or another client, may give it to another node.
func (r *Ring) OwnerNumbers(keys []string, numbers []uint16) {
	numbers = numbers[:len(keys):len(numbers)]
	for i := range keys {
		var hash uint64
		if r.defaultHash {
			hash = xxhash.Sum64String(keys[i])
		} else {
			hash = r.Hash(keys[i])
		}
		n := r.firstOwnerNumber(hash)
		if n == 0 {
			n = r.searchOwnerNumber(hash)
		}
		numbers[i] = n
	}
}

// OwnerByNumber returns the node that a number from OwnerNumbers stands for, or false for 0.
func (r *Ring) OwnerByNumber(number uint16) (Owner, bool) {
	if number == 0 {
		return Owner{}, false
	}
	return r.byNumber[number], true
}

// Route says where a key's reads and writes go.
func (r *Ring) Route(key string) Route {
	var hash uint64
	if r.defaultHash {
		hash = xxhash.Sum64String(key)
	} else {
		hash = r.Hash(key)
	}
	if i := r.firstInSlot(hash); hash <= r.entries[i].last {
		return r.routeAt(i, hash)
	}
	return r.RouteOfHash(hash)
}

// RouteOfHash is Route for a key that is already hashed.
func (r *Ring) RouteOfHash(hash uint64) Route {
	i := r.firstInSlot(hash)
	if hash > r.entries[i].last {
		i = r.position(hash)
	}
	return r.routeAt(i, hash)
}

func (r *Ring) routeAt(i int, hash uint64) Route {
	return Route{Epoch: r.epoch, Hash: hash, Version: r.entries[i].version, owners: r.routingAt(i)}
}

// Route is the answer to a lookup. Its lists are in order of preference, are
// empty while the ring has no members, and must not be modified.
type Route struct {
	Epoch uint64
	Hash  uint64
	// Version is the range's version. A request carries it to the node's guard.
	Version uint64
	owners  *routing
}

// Owner returns Read()[0], or false if the ring has no members.
func (rt Route) Owner() (Owner, bool) {
	if len(rt.owners.read) == 0 {
		return Owner{}, false
	}
	return rt.owners.read[0], true
}

// Read returns the nodes to read from.
func (rt Route) Read() []Owner { return rt.owners.read }

// Write returns the nodes to write to: while the range moves, old and new.
func (rt Route) Write() []Owner {
	if rt.Moving() {
		return rt.owners.moving.write
	}
	return rt.owners.read
}

// Moving reports whether the key's range is changing hands.
func (rt Route) Moving() bool { return rt.owners.moving != nil }

// Old returns the owners that the range is moving from, or nil.
func (rt Route) Old() []Owner {
	if rt.Moving() {
		return rt.owners.moving.old
	}
	return nil
}

// New returns the owners that the range is moving to, or nil.
func (rt Route) New() []Owner {
	if rt.Moving() {
		return rt.owners.moving.new
	}
	return nil
}
