package ringstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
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

// BackupOptions says how to write a backup.
type BackupOptions struct {
	// TakeTurn is called before each ring is built, which is costly for a large one.
	// The turn is given back before anything is written, so that a slow reader holds
	// up nobody else.
	TakeTurn func(ring string) (done func(), err error)
	// AllowPartial leaves out what is damaged, and says so in the backup. Without it
	// damage fails the backup: at once if the mirror knows of it, and otherwise midway.
	AllowPartial bool
}

// WriteBackup writes every ring, with its history, as of one revision. It has one
// ring in memory at a time. It returns how many rings and keys it left out.
func (s *Store) WriteBackup(ctx context.Context, to io.Writer, options BackupOptions) (omitted int, err error) {
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	r := s.newReader()
	live, err := r.readLiveKeys(ctx, liveArea)
	if err != nil {
		return 0, err
	}
	names := slices.Sorted(maps.Keys(live.builders))
	for _, name := range names {
		if _, damage := s.Lookup(name); damage != nil && !options.AllowPartial {
			return 0, damage
		}
	}

	w := &backupWriter{BackupOptions: options, from: r, to: archive.NewWriter(to)}
	taken, err := json.Marshal(time.Now().UTC())
	if err != nil {
		return 0, err
	}
	if err := w.to.Write(archive.Record{Kind: archive.Taken, Number: uint64(r.revision), JSON: taken}); err != nil {
		return 0, err
	}
	if err := w.writeKeyring(ctx); err != nil {
		return 0, err
	}
	for _, name := range names {
		builder := live.builders[name]
		delete(live.builders, name) // so that its memory is freed once it is encoded
		if err := w.writeRing(ctx, builder); err != nil {
			return 0, err
		}
	}
	return w.omitted, w.to.Close()
}

type backupWriter struct {
	BackupOptions
	from    *reader
	to      *archive.Writer
	omitted int
}

// writeKeyring writes nothing where only files hold credentials, since those are no part of a backup.
func (w *backupWriter) writeKeyring(ctx context.Context) error {
	keyring, err := w.from.readKeyring(ctx)
	if err != nil || !keyring.Begun() {
		return err
	}
	data, err := json.Marshal(keyring.saved())
	if err != nil {
		return err
	}
	return w.to.Write(archive.Record{Kind: archive.Credentials, JSON: data})
}

// writeRing writes a ring whose live keys have been read, and then its history.
func (w *backupWriter) writeRing(ctx context.Context, b *snapshotBuilder) error {
	name := b.name
	done, err := w.TakeTurn(name)
	if err != nil {
		return err
	}
	record, err := w.from.ringRecord(ctx, b)
	done()
	if damage, ok := errors.AsType[*Damage](err); ok && w.AllowPartial {
		return w.omit(fmt.Sprintf("ring %s, since %v", name, damage.cause))
	}
	if err != nil {
		return err
	}
	if err := w.to.Write(record); err != nil {
		return err
	}
	for _, kind := range slices.Sorted(maps.Keys(historySeries)) {
		if err := w.writeHistory(ctx, name, kind); err != nil {
			return err
		}
	}
	return nil
}

// writeHistory writes one kind of a ring's history.
func (w *backupWriter) writeHistory(ctx context.Context, name string, kind archive.Kind) error {
	const firstPage = 16 // checkpoints are large
	of := historySeries[kind](name)
	for kv, err := range w.from.keys(ctx, of.prefix, of.end(), firstPage) {
		if err != nil {
			return err
		}
		if !of.has(w.from.s.withoutPrefix(kv.Key)) {
			continue // no coordinator wrote this key
		}
		data, err := w.from.compactValue(ctx, kv)
		switch {
		case err == nil:
			err = w.to.Write(archive.Record{Kind: kind, Number: of.number(kv.Key), JSON: data})
		case isEtcdFailure(err):
		case w.AllowPartial:
			err = w.omit(fmt.Sprintf("part of the history of ring %s, since %v", name, err))
		default:
			err = fmt.Errorf("%w. It holds only history: mend it or delete it, and back up again", err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *backupWriter) omit(what string) error {
	w.omitted++
	data, _ := json.Marshal(what) // a string always encodes
	return w.to.Write(archive.Record{Kind: archive.Omitted, JSON: data})
}

// ringRecord builds and encodes a ring whose live keys have been read.
func (r *reader) ringRecord(ctx context.Context, b *snapshotBuilder) (archive.Record, error) {
	snap, err := b.finish(ctx, r)
	if err != nil {
		if isEtcdFailure(err) {
			return archive.Record{}, err
		}
		return archive.Record{}, &Damage{Ring: b.name, cause: err, revision: r.revision}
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
		return nil, r.undecodable(kv, err)
	}
	return compact.Bytes(), nil
}
