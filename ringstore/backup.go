package ringstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/ringward/ringward/internal/archive"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/restore"
)

// savedRing is a ring's record in a backup: all that is live but its leases.
type savedRing struct {
	Ring         *ring.Delta            `json:"ring"`
	Head         transition.Head        `json:"head"`
	LastChange   uint64                 `json:"last_change"`
	Open         []savedChange          `json:"open,omitempty"`
	Departed     []transition.Departure `json:"departed,omitempty"`
	LongestLease ring.Duration          `json:"longest_lease,omitempty"`
}

type savedChange struct {
	transition.Change
	AbortedBy string `json:"aborted_by,omitempty"`
}

// past is where each kind of a ring's history is stored.
var past = map[archive.Kind]func(ring string) series{
	archive.Delta: deltas, archive.Checkpoint: checkpoints, archive.Entry: entries, archive.Ended: endings,
}

// Backup writes every ring, with its history, as of one revision.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	return s.BackupInTurns(ctx, to, func(string) (func(), error) { return func() {}, nil })
}

// BackupInTurns is Backup that waits for a turn before it builds each ring. It
// has one ring in memory at a time, and holds no turn while it writes. It writes
// nothing if a ring is known to be damaged.
func (s *Store) BackupInTurns(ctx context.Context, to io.Writer, turn func(ring string) (done func(), err error)) error {
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	v := s.at(0)
	live, err := v.live(ctx, liveArea)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(live.drafts))
	for _, name := range names {
		if _, damage := s.Lookup(name); damage != nil {
			return damage
		}
	}
	w := archive.NewWriter(to)
	if err := save(w, archive.Taken, uint64(v.revision), time.Now().UTC()); err != nil {
		return err
	}
	for _, name := range names {
		done, err := turn(name)
		if err != nil {
			return err
		}
		record, err := v.ringRecord(ctx, name, live.drafts[name])
		delete(live.drafts, name)
		done()
		if err == nil {
			err = v.saveRing(ctx, w, name, record)
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}

// ringRecord builds and encodes a ring whose live keys have been read.
func (v *view) ringRecord(ctx context.Context, name string, d *draft) (archive.Record, error) {
	snap, err := d.finish(ctx, v, name)
	if err != nil && !fromEtcd(err) {
		err = &Damage{Ring: name, cause: err, revision: v.revision}
	}
	if err != nil {
		return archive.Record{}, err
	}
	saved := savedRing{Ring: snap.Ring.Snapshot(), Head: snap.Head, LastChange: snap.LastChange, Departed: snap.Departed}
	for _, c := range snap.Open {
		saved.Open = append(saved.Open, savedChange{c, c.Abort})
	}
	for _, l := range snap.Leases {
		saved.LongestLease = max(saved.LongestLease, l.TTL)
	}
	data, err := json.Marshal(saved)
	return archive.Record{Kind: archive.Ring, Number: snap.Ring.Epoch(), JSON: data}, err
}

func (v *view) saveRing(ctx context.Context, w *archive.Writer, name string, record archive.Record) error {
	if err := w.Write(record); err != nil {
		return err
	}
	for _, kind := range slices.Sorted(maps.Keys(past)) {
		of := past[kind](name)
		for kv, err := range v.keys(ctx, of.prefix, of.end(), 16) {
			if err == nil && isNumber(string(kv.Key[len(v.s.prefix+of.prefix):])) {
				err = v.savePast(ctx, w, archive.Record{Kind: kind, Number: of.number(kv.Key)}, kv)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// savePast refuses a value with which the backup could not be restored. One that
// someone has mended may have line breaks, which a record must not.
func (v *view) savePast(ctx context.Context, w *archive.Writer, record archive.Record, kv *mvccpb.KeyValue) error {
	data, err := v.value(ctx, kv)
	if err != nil {
		return err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return fmt.Errorf("%w. It holds only history: mend it or delete it, and back up again", v.undecodable(kv, err))
	}
	record.JSON = compact.Bytes()
	return w.Write(record)
}

func save[T any](w *archive.Writer, kind archive.Kind, number uint64, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.Write(archive.Record{Kind: kind, Number: number, JSON: data})
}

// Backup is a backup file that has been read to its end and found whole.
type Backup struct {
	Taken time.Time
	// Rings are by name.
	Rings []restore.Saved
	file  io.ReadSeeker
	// sum is that of the file as it was first read.
	sum uint64
}

// ReadBackup checks a backup and reads its rings. Their history stays in the
// file, which Restore reads again.
func ReadBackup(file io.ReadSeeker) (*Backup, error) {
	b := &Backup{file: file}
	// The checksum comes first, so that damage is called damage.
	if err := b.read(func(archive.Record) error { return nil }); err != nil {
		return nil, err
	}
	if err := b.read(b.take); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Backup) read(take func(archive.Record) error) error {
	if _, err := b.file.Seek(0, io.SeekStart); err != nil {
		return fmt.Errorf("a backup is read more than once, so it must be a plain file: %w", err)
	}
	sum := xxhash.New()
	if err := archive.Read(io.TeeReader(b.file, sum), take); err != nil {
		return err
	}
	if b.sum = cmp.Or(b.sum, sum.Sum64()); b.sum != sum.Sum64() {
		return errors.New("the backup changed while it was being read: restore from a copy that nothing writes to")
	}
	return nil
}

func (b *Backup) take(r archive.Record) (err error) {
	switch {
	case r.Kind == archive.Taken:
		err = json.Unmarshal(r.JSON, &b.Taken)
	case r.Kind == archive.Ring:
		err = b.takeRing(r.JSON)
	case past[r.Kind] == nil || len(b.Rings) == 0:
		err = archive.ErrDamaged
	}
	if err != nil {
		return fmt.Errorf("record %.20q %d of the backup: %w", r.Kind, r.Number, err)
	}
	return nil
}

func (b *Backup) takeRing(data []byte) error {
	saved := savedRing{Ring: new(ring.Delta)}
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	if saved.Ring == nil {
		return archive.ErrDamaged
	}
	r, err := ring.Load(saved.Ring)
	if err != nil {
		return err
	}
	if n := len(b.Rings); n > 0 && b.Rings[n-1].Ring.Name() >= r.Name() || (saved.Head.Active == nil) != (r.Phase() == ring.Stable) {
		return archive.ErrDamaged
	}
	state := transition.NewState(r)
	state.Head, state.Departed = saved.Head, saved.Departed
	for _, c := range saved.Open {
		c.Abort = c.AbortedBy
		state.Open = append(state.Open, c.Change)
	}
	b.Rings = append(b.Rings, restore.Saved{State: *state, LastChange: saved.LastChange, LongestLease: saved.LongestLease})
	return nil
}
