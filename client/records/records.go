// Package records is a sharded, replicated key-value store that lacks only its
// storage. An application gives it a Storage, or takes Memory, and gets nodes that
// serve, move and repair the records, and a Client. It runs on a shared ring or an
// exclusive one. It checks no credentials: see Config.Wrap.
//
//	n, err := records.Start(ctx, records.Config{Node: config, Storage: storage, Listen: "10.0.0.1:8001"})
//	defer n.Close()
//	err = n.Records.Put(ctx, "greeting", []byte("hello"))
package records

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// A key and a value are any bytes, or none, up to these lengths.
const (
	MaxKey   = 4 << 10
	MaxValue = 1 << 20
)

// ErrTooLong is wrapped by the error for a key or value past its limit.
var ErrTooLong = errors.New("too long")

// Storage keeps one node's records, in the order of their positions. Its methods run
// beside each other, and must have stopped changing data when they return. Package
// storetest checks one.
type Storage interface {
	// Get returns the record at a position, or the zero Record if there is none. Its
	// bytes must never change afterwards.
	Get(ctx context.Context, at Position) (Record, error)
	// Merge stores each record whose stamp is higher than the one stored at its
	// position, deletes included, and returns once that is durable. For each record,
	// comparing and storing must be one atomic step. The records are in any order, may
	// share a position, and are good only until Merge returns.
	Merge(ctx context.Context, records []Record) error
	// Scan calls visit with each record at or after from whose hash is at most last,
	// in order and deletes included, until visit returns false. visit never waits,
	// stops after about a megabyte and keeps no bytes, so Scan may hold a lock or a
	// transaction throughout.
	Scan(ctx context.Context, from Position, last uint64, visit func(Record) bool) error
	// Drop durably removes every record whose hash is in the spans, deletes included.
	// A large range comes a piece at a time, so each call may be one transaction. To
	// purge deletes it gets up to 1,024 spans of one hash each: see Remover.
	Drop(ctx context.Context, spans ring.Spans) error
}

// Position is where a record lies: by its key's hash on the ring, and then by its key.
// So the records of a range lie side by side.
type Position struct {
	Hash uint64
	Key  []byte
}

// Compare returns -1, 0 or +1 as p is before, at or after other.
func (p Position) Compare(other Position) int {
	if p.Hash != other.Hash {
		return cmp.Compare(p.Hash, other.Hash)
	}
	return bytes.Compare(p.Key, other.Key)
}

// SortKey returns a key for a sorted database: such keys sort as their positions do.
func (p Position) SortKey() []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(p.Key)), p.Hash), p.Key...)
}

// HashOf returns the hash in what Position.SortKey returned.
func HashOf(sortKey []byte) uint64 { return binary.BigEndian.Uint64(sortKey) }

// Record is one version of a key.
type Record struct {
	Position
	// Stamp orders the versions of a key. It is zero only in the zero Record.
	Stamp guard.Stamp
	// Deleted marks a delete, which is stored like a value. If the record were simply
	// removed, an older value on another replica would come back. Only a purge may do that.
	Deleted bool
	Value   []byte
}

// Found reports whether the record has a value: it is neither zero nor a delete.
func (r Record) Found() bool { return !r.Stamp.IsZero() && !r.Deleted }

func checkLengths(key, value int) error {
	if key > MaxKey {
		return fmt.Errorf("the key is %w: it may have %d bytes", ErrTooLong, MaxKey)
	}
	if value > MaxValue {
		return fmt.Errorf("the value is %w: it may have %d bytes", ErrTooLong, MaxValue)
	}
	return nil
}
