package memcache

import (
	"encoding/binary"

	gomemcache "github.com/bradfitz/gomemcache/memcache"
	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
)

// entry is what Cache stores in memcached: a header of three big-endian numbers,
// in the order of these fields, and then the value.
type entry struct {
	// ringID is the hash of the ring's uid. It tells a ring from an earlier one of that name.
	ringID uint64
	// epoch is the one under which the entry was written.
	epoch uint64
	// expires is a Unix time, or zero for never. It lets a copy expire with its original.
	expires int64
	value   []byte
}

const headerSize = 24

func (e entry) encode() []byte {
	stored := make([]byte, 0, headerSize+len(e.value))
	stored = binary.BigEndian.AppendUint64(stored, e.ringID)
	stored = binary.BigEndian.AppendUint64(stored, e.epoch)
	stored = binary.BigEndian.AppendUint64(stored, uint64(e.expires))
	return append(stored, e.value...)
}

func decodeEntry(stored []byte) (entry, bool) {
	if len(stored) < headerSize {
		return entry{}, false
	}
	return entry{
		ringID:  binary.BigEndian.Uint64(stored[0:]),
		epoch:   binary.BigEndian.Uint64(stored[8:]),
		expires: int64(binary.BigEndian.Uint64(stored[16:])),
		value:   stored[headerSize:],
	}, true
}

func (v *view) ringID() uint64 { return xxhash.Sum64String(v.UID()) }

// newItem returns what to store for a value that is written in this epoch.
func (v *view) newItem(key string, value []byte, expires int64) *gomemcache.Item {
	e := entry{ringID: v.ringID(), epoch: v.Epoch(), expires: expires, value: value}
	return &gomemcache.Item{Key: key, Value: e.encode(), Expiration: int32(expires)}
}

// currentEntry decodes an item that a server holds. It reports whether that server
// has been sent every write to the key since the item was stored.
func (v *view) currentEntry(item *gomemcache.Item, route ring.Route, holder ring.Owner) (entry, bool) {
	e, ok := decodeEntry(item.Value)
	return e, ok && e.ringID == v.ringID() && e.epoch >= v.writtenSince(route.Hash, holder.ID)
}
