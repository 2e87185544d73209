package ringstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/ringward/ringward/internal/archive"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
)

// savedRing is a ring's record in a backup: all of its present state but its leases.
type savedRing struct {
	Ring         *ring.Delta            `json:"ring"`
	Head         transition.Head        `json:"head"`
	LastChange   uint64                 `json:"last_change"`
	Open         []savedChange          `json:"open,omitempty"`
	Departed     []transition.Departure `json:"departed,omitempty"`
	LongestLease ring.Duration          `json:"longest_lease,omitempty"`
}

// savedChange adds who asked to abort a change, which etcd has under a key of its own.
type savedChange struct {
	transition.Change
	AbortedBy string `json:"aborted_by,omitempty"`
}

// historySeries says where in etcd each kind of record of a ring's history belongs.
var historySeries = map[archive.Kind]func(ring string) series{
	archive.Delta:      deltas,
	archive.Checkpoint: checkpoints,
	archive.Entry:      entries,
	archive.Ended:      endedChanges,
}

// BackupInTurns writes every ring, with its history, as of one revision. It
// writes nothing if a ring is known to be damaged.
//
// Building a large ring is costly, so it has one in memory at a time, and waits
// for a turn before it builds each. It gives the turn back before it writes, so
// that a slow reader holds up nobody else.
func (s *Store) BackupInTurns(ctx context.Context, to io.Writer, takeTurn func(ring string) (done func(), err error)) error {
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	r := s.newReader()
	live, err := r.readLiveKeys(ctx, liveArea)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(live.builders))
	for _, name := range names {
		if _, damage := s.Lookup(name); damage != nil {
			return damage
		}
	}

	w := archive.NewWriter(to)
	taken, err := json.Marshal(time.Now().UTC())
	if err != nil {
		return err
	}
	if err := w.Write(archive.Record{Kind: archive.Taken, Number: uint64(r.revision), JSON: taken}); err != nil {
		return err
	}
	for _, name := range names {
		done, err := takeTurn(name)
		if err != nil {
			return err
		}
		record, err := r.ringRecord(ctx, name, live.builders[name])
		delete(live.builders, name) // so that its memory is freed
		done()
		if err != nil {
			return err
		}
		if err := w.Write(record); err != nil {
			return err
		}
		if err := r.saveHistory(ctx, w, name); err != nil {
			return err
		}
	}
	return w.Close()
}

// ringRecord builds and encodes a ring whose live keys have been read.
func (r *reader) ringRecord(ctx context.Context, name string, b *snapshotBuilder) (archive.Record, error) {
	snap, err := b.finish(ctx, r)
	if err != nil {
		if isEtcdFailure(err) {
			return archive.Record{}, err
		}
		return archive.Record{}, &Damage{Ring: name, cause: err, revision: r.revision}
	}
	saved := savedRing{Ring: snap.Ring.Snapshot(), Head: snap.Head, LastChange: snap.LastChange, Departed: snap.Departed}
	for _, c := range snap.Open {
		saved.Open = append(saved.Open, savedChange{Change: c, AbortedBy: c.Abort})
	}
	for _, l := range snap.Leases {
		saved.LongestLease = max(saved.LongestLease, l.TTL)
	}
	data, err := json.Marshal(saved)
	return archive.Record{Kind: archive.Ring, Number: snap.Ring.Epoch(), JSON: data}, err
}

// saveHistory writes a ring's history, one kind after another.
func (r *reader) saveHistory(ctx context.Context, w *archive.Writer, name string) error {
	for _, kind := range slices.Sorted(maps.Keys(historySeries)) {
		of := historySeries[kind](name)
		for kv, err := range r.keys(ctx, of.prefix, of.end(), 16) {
			if err != nil {
				return err
			}
			if !of.has(r.s.withoutPrefix(kv.Key)) {
				continue // no coordinator wrote this key
			}
			data, err := r.compactValue(ctx, kv)
			if err != nil {
				return err
			}
			if err := w.Write(archive.Record{Kind: kind, Number: of.number(kv.Key), JSON: data}); err != nil {
				return err
			}
		}
	}
	return nil
}

// compactValue returns a value of a ring's history on one line, as a record must
// be. One that was mended by hand may have line breaks. It refuses a value that
// is not JSON, since a backup with it could not be restored.
func (r *reader) compactValue(ctx context.Context, kv *mvccpb.KeyValue) ([]byte, error) {
	data, err := r.value(ctx, kv)
	if err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return nil, fmt.Errorf("%w. It holds only history: mend it or delete it, and back up again", r.undecodable(kv, err))
	}
	return compact.Bytes(), nil
}
