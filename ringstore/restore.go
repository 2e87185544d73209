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
	"github.com/ringward/ringward/transition"
)

// restoring is in the format key and the pulse from the first write of a
// restore until the last, and keeps every coordinator from serving.
const restoring = "restoring"

var errRestoring = refusal.Unavailable.Errorf("a restore into this store has not finished: wait for it, or run ringward restore again")

// Target is a store that is about to be replaced by a backup.
type Target struct {
	// Occupied says that it holds data.
	Occupied bool
	// Highest is the highest epoch or change id there. An embedded etcd is not
	// asked, since it may be damaged.
	Highest uint64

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
		t.Occupied = fileutil.Exist(t.s.embedded.path(etcdDir))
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
	if _, err := t.s.readFormat(ctx); err != nil {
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
		switch t.s.parse(kv.Key).leaf {
		case headLeaf:
			h, _, _ := decode[head](ctx, v, kv)
			t.Occupied, t.Highest = true, max(t.Highest, h.Epoch)
		case lastLeaf:
			id, _, _ := decode[uint64](ctx, v, kv)
			t.Highest = max(t.Highest, id)
		}
	}
	return nil
}

// Leap is what a ring of a backup becomes.
type Leap struct {
	// Step leads from the backup's epoch.
	Step       *transition.Step
	LastChange uint64
}

// Restore replaces all that the store holds by a backup, with one leap for each
// of its rings. It returns where an embedded etcd's old data went, if it had any.
func (t *Target) Restore(ctx context.Context, b *Backup, leaps []Leap) (aside string, err error) {
	s, e := t.s, t.s.embedded
	if e == nil {
		return "", s.fill(ctx, b, leaps)
	}
	if err := os.RemoveAll(e.path(stagingDir + "/member")); err != nil {
		return "", err
	}
	if s.etcd, err = e.start(ctx, stagingDir, s.log); err != nil {
		return "", err
	}
	if err := s.fill(ctx, b, leaps); errors.Is(err, refusal.Full) {
		return "", errors.New("the backup does not fit in the quota: restore it with a larger --quota")
	} else if err != nil {
		return "", err
	}
	e.stop()
	if t.Occupied {
		aside = e.path(fmt.Sprintf("%s.before-%d", etcdDir, time.Now().UnixMilli()))
		if err := os.Rename(e.path(etcdDir), aside); err != nil {
			return "", err
		}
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

func (s *Store) fill(ctx context.Context, b *Backup, leaps []Leap) error {
	if err := s.clear(ctx); err != nil {
		return err
	}
	f := filler{s: s}
	f.begin("")
	next := 0
	err := b.read(func(r archive.Record) error {
		switch {
		case r.Kind == archive.Ring && next < len(leaps):
			next++
			return f.putRing(ctx, &b.Rings[next-1], leaps[next-1])
		case past[r.Kind] != nil:
			f.putJSON(past[r.Kind](f.ring).key(r.Number), r.JSON)
		}
		return f.flushIfFull(ctx)
	})
	if err == nil {
		f.pulse = ""
		f.putRaw(formatKey, strconv.Itoa(Format))
		_, err = f.commit(ctx)
	}
	if errors.Is(err, ErrStale) {
		return errors.New("another restore has begun on this etcd")
	}
	return err
}

// clear deletes every ring and ends every lease. Keys that are not the store's stay.
func (s *Store) clear(ctx context.Context) error {
	t := s.begin("").when(absent(s.prefix + leaderKey))
	t.pulse = restoring
	t.putRaw(formatKey, restoring)
	t.deleteRaw(liveArea, pulseKey)
	for _, area := range []string{logArea, pastArea, chunkArea, stagedArea} {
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
	*txn
}

func (f *filler) begin(ring string) {
	f.txn = f.s.begin(ring)
	f.pulse = restoring
}

func (f *filler) flushIfFull(ctx context.Context) error {
	if f.inline < inlineBudget/2 && len(f.ops) < 1000 && len(f.staged.chunks) == 0 {
		return nil
	}
	_, err := f.commit(ctx)
	f.begin(f.ring)
	return err
}

func (f *filler) putRing(ctx context.Context, saved *Saved, leap Leap) error {
	step, name := leap.Step, saved.Ring.Name()
	state := saved.After(step)
	f.ring = name
	h := head{Epoch: step.Ring.Epoch(), Head: state.Head}
	put(f.txn, deltas(name).key(h.Epoch), step.Delta)
	put(f.txn, entries(name).key(h.Epoch), step.Entry)
	f.checkpoint(&h, step.Ring)
	put(f.txn, liveKey(name, headLeaf), h)
	put(f.txn, liveKey(name, lastLeaf), leap.LastChange)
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
