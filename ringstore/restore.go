package ringstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/archive"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/transition/restore"
)

// restoring is in the format key from the first write of a restore until the
// last, and keeps every coordinator from serving. So does the pulse, which
// meanwhile holds Target.Highest for the restore that follows an interruption.
const restoring = "restoring"

var errRestoring = refusal.Unavailable.Errorf("a restore into this store has not finished: wait for it, or run ringward restore again")

// Target is a store that is about to be replaced by a backup.
type Target struct {
	// Occupied says that it holds data.
	Occupied bool
	// Highest is the highest epoch or change id there. An embedded etcd is not
	// asked, since it may be damaged.
	Highest uint64
	// Used is when an embedded etcd was last started or restored.
	Used time.Time

	s *Store
}

// OpenTarget writes no data. It refuses a store that a coordinator is leading.
func OpenTarget(ctx context.Context, config Config) (t *Target, err error) {
	t = &Target{s: newStore(config)}
	if len(config.Endpoints) > 0 {
		if err = t.s.connect(ctx, config); err == nil {
			err = t.survey(ctx)
		}
	} else if t.s.embedded, err = lock(config); err == nil {
		if info, err := os.Stat(t.s.embedded.path(etcdDir)); err == nil {
			t.Occupied, t.Used = true, info.ModTime()
		}
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close lets go of the store.
func (t *Target) Close() { t.s.Close() }

var errInUse = errors.New("a coordinator is running on this etcd: stop them all, restore, and start them again")

func (t *Target) survey(ctx context.Context) error {
	format, err := t.s.readFormat(ctx)
	if err == nil && format == "" {
		err = t.s.checkUnused(ctx)
	}
	if err != nil {
		return err
	}
	// A leader that was killed keeps its key for a while.
	for deadline := time.Now().Add(leaderTTL + probeTimeout); ; time.Sleep(probeEvery) {
		found, err := t.s.get(ctx, leaderKey)
		if err != nil {
			return err
		}
		if len(found.Kvs) == 0 {
			break
		}
		if time.Now().After(deadline) {
			return errInUse
		}
	}
	v := t.s.at(0)
	for kv, err := range v.keys(ctx, liveArea, after(liveArea), 64) {
		if err != nil {
			return err
		}
		// What cannot be read is damaged, and may be why a restore is wanted.
		switch leaf := t.s.parse(kv.Key).leaf; {
		case leaf == headLeaf:
			h, _, _ := decode[head](ctx, v, kv)
			t.Occupied, t.Highest = true, max(t.Highest, h.Epoch)
		case leaf == lastLeaf || string(kv.Key) == t.s.prefix+pulseKey:
			id, _, _ := decode[uint64](ctx, v, kv)
			t.Highest = max(t.Highest, id)
		}
	}
	return nil
}

// pastAreas and the live one are what a restore empties.
var pastAreas = []string{logArea, pastArea, chunkArea, stagedArea}

// checkUnused refuses a prefix without a format key if a restore would delete
// any key there: no coordinator wrote it.
func (s *Store) checkUnused(ctx context.Context) error {
	for _, area := range append([]string{liveArea}, pastAreas...) {
		for kv, err := range s.at(0).keys(ctx, area, after(area), 1) {
			if err != nil {
				return err
			}
			return fmt.Errorf("etcd has the key %.200q, which a restore would delete, and no sign that Ringward wrote it: choose another --etcd-prefix", kv.Key)
		}
	}
	return nil
}

// Restore replaces all that the store holds by a backup, with one result for each
// of its rings and then any for rings that it lacks. It returns where an embedded
// etcd's old data went, if it had any.
func (t *Target) Restore(ctx context.Context, b *Backup, results []restore.Result) (aside string, err error) {
	s, e := t.s, t.s.embedded
	if e == nil {
		return "", t.fill(ctx, b, results)
	}
	defer func() {
		// The old data may need the room. Without any, what was staged keeps
		// a coordinator from starting empty.
		if err != nil && fileutil.Exist(e.path(etcdDir)) {
			e.stop()
			_ = os.RemoveAll(e.path(stagingDir))
		}
	}()
	if err := os.RemoveAll(e.path(stagingDir + "/member")); err != nil {
		return "", err
	}
	if s.etcd, err = e.start(ctx, stagingDir, s.log); err != nil {
		return "", err
	}
	if err := t.fill(ctx, b, results); errors.Is(err, refusal.Full) {
		return "", errors.New("the backup does not fit in the quota: restore it with a larger --quota")
	} else if err != nil {
		return "", err
	}
	progress, err := e.stopAndRead(stagingDir)
	if err != nil {
		return "", err
	}
	if t.Occupied {
		aside = e.path(fmt.Sprintf("%s.before-%d", etcdDir, time.Now().UnixMilli()))
		if err := os.Rename(e.path(etcdDir), aside); err != nil {
			return "", err
		}
	}
	// No coordinator starts between the two renames, so none sees this beside the old data.
	if err := e.progress.Set(progress); err != nil {
		return aside, err
	}
	if err := os.Rename(e.path(stagingDir), e.path(etcdDir)); err != nil {
		return aside, err
	}
	dir, err := fileutil.OpenDir(e.dir)
	if err != nil {
		return aside, err
	}
	defer dir.Close()
	return aside, fileutil.Fsync(dir)
}

func (t *Target) fill(ctx context.Context, b *Backup, results []restore.Result) error {
	f := filler{s: t.s, mark: strconv.FormatUint(t.Highest, 10)}
	if err := t.s.clear(ctx, f.mark); err != nil {
		return err
	}
	switch err := f.putAll(ctx, b, results); {
	case errors.Is(err, ErrStale):
		return errors.New("another restore has begun on this etcd")
	case err != nil && t.s.embedded == nil:
		return fmt.Errorf("the restore is half done, and no coordinator serves until it has run again: %w", err)
	default:
		return err
	}
}

// clear deletes every ring and ends every lease. Keys that are not the store's stay.
func (s *Store) clear(ctx context.Context, mark string) error {
	t := s.begin("").when(absent(s.prefix + leaderKey))
	t.pulse = mark
	t.putRaw(formatKey, restoring)
	t.deleteRaw(liveArea, pulseKey)
	for _, area := range pastAreas {
		t.deleteRaw(area, after(area))
	}
	revision, err := t.commit(ctx)
	if errors.Is(err, ErrStale) {
		return errInUse
	} else if err != nil {
		return err
	}
	s.claimed.Store(revision)
	for kv, err := range s.at(revision-1).keys(ctx, liveArea, after(liveArea), 64) {
		if err != nil {
			return err
		}
		if kv.Lease != 0 {
			s.revoke(ctx, clientv3.LeaseID(kv.Lease))
		}
	}
	return nil
}

// filler writes a backup in transactions as large as etcd takes.
type filler struct {
	s *Store
	// mark is the pulse until the last transaction.
	mark string
	*txn
}

func (f *filler) begin(ring string) {
	f.txn = f.s.begin(ring)
	f.pulse = f.mark
}

func (f *filler) putAll(ctx context.Context, b *Backup, results []restore.Result) error {
	f.begin("")
	next := 0
	err := b.read(func(r archive.Record) error {
		switch {
		case r.Kind == archive.Ring && next < len(results):
			next++
			return f.putRing(ctx, results[next-1])
		case past[r.Kind] != nil:
			f.putJSON(past[r.Kind](f.ring).key(r.Number), r.JSON)
		}
		return f.flushIfFull(ctx)
	})
	for ; err == nil && next < len(results); next++ {
		err = f.putRing(ctx, results[next])
	}
	if err != nil {
		return err
	}
	f.pulse = ""
	f.putRaw(formatKey, strconv.Itoa(Format))
	_, err = f.commit(ctx)
	return err
}

func (f *filler) flushIfFull(ctx context.Context) error {
	if f.inline < inlineBudget/2 && len(f.ops) < 1000 && len(f.staged.chunks) == 0 {
		return nil
	}
	_, err := f.commit(ctx)
	f.begin(f.ring)
	return err
}

func (f *filler) putRing(ctx context.Context, result restore.Result) error {
	step, name := result.Step, result.From.Ring.Name()
	state := result.From.After(step)
	f.ring = name
	// A restore goes by another clock than the epochs before it, so it begins a run.
	h := head{Epoch: step.Ring.Epoch(), Head: state.Head, Run: step.Ring.Epoch()}
	put(f.txn, deltas(name).key(h.Epoch), step.Delta)
	put(f.txn, entries(name).key(h.Epoch), storedEntry{step.Entry, h.Run})
	f.checkpoint(&h, step.Ring)
	put(f.txn, liveKey(name, headLeaf), h)
	put(f.txn, liveKey(name, lastLeaf), result.LastChange)
	put(f.txn, liveKey(name, departLeaf), state.Departed)
	for _, ended := range step.Ended {
		put(f.txn, endings(name).key(ended.ID), ended)
		if err := f.flushIfFull(ctx); err != nil {
			return err
		}
	}
	for _, c := range state.Open {
		if put(f.txn, opens(name).key(c.ID), c); c.Abort != "" {
			put(f.txn, aborts(name).key(c.ID), c.Abort)
		}
		if err := f.flushIfFull(ctx); err != nil {
			return err
		}
	}
	return f.flushIfFull(ctx)
}
