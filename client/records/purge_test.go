package records_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// quickPurges shortens the wait of a purge, which is lease_ttl.
var quickPurges = change.Settings{Replicas: 3, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(3 * time.Second))}}

func deletes(keys []string) (writes []records.Write) {
	for _, key := range keys {
		writes = append(writes, records.Write{Key: key, Delete: true})
	}
	return writes
}

// storedDeletes counts those of all nodes.
func (f *fleet) storedDeletes() (count int) {
	for _, m := range f.nodes {
		require.NoError(f.t, m.storage.Scan(f.ctx, records.Position{}, ring.Everything.Last, func(r records.Record) bool {
			if r.Deleted {
				count++
			}
			return true
		}))
	}
	return count
}

func (f *fleet) repair() change.Repair {
	repair, err := f.coordinator.Admin.StartRepair(f.ctx, "store")
	require.NoError(f.t, err)
	repair, _ = f.coordinator.Admin.AwaitRepair(f.ctx, "store", repair, func(change.Repair) {})
	return repair
}

func (f *fleet) purge(want uint64) {
	f.t.Helper()
	repair := f.repair()
	require.Equal(f.t, change.RepairDone, repair.State, "%+v", repair)
	require.Equal(f.t, want, repair.Purged)
	require.Zero(f.t, f.storedDeletes())
}

// restart starts a node again on its directory and its address, with a storage.
func (f *fleet) restart(config records.Config, storage records.Storage) *records.Node {
	id := config.Node.ID
	config.Storage = storage
	if old := f.nodes[id]; old != nil {
		require.NoError(f.t, old.Close())
		config.Listen = old.Addr
	}
	n, err := records.Start(f.ctx, config)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, n.Close()) })
	return n
}

// joinWith joins nodes whose storages go through wrap, and returns their configs.
func (f *fleet) joinWith(wrap func(id string, s *faultyStorage) records.Storage, ids ...string) (configs []records.Config) {
	var batch change.Batch
	for _, id := range ids {
		config, storage := f.config(id), new(faultyStorage)
		n := f.restart(config, wrap(id, storage))
		f.nodes[id] = &member{Node: n, storage: storage}
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: n.Addr}})
		configs = append(configs, config)
	}
	f.run(batch)
	return configs
}

func TestARepairPurgesTheDeletesAndNothingElse(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]change.Settings{"shared": quickPurges, "exclusive": exclusive} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, settings)
			f.join("a", "b", "c")
			live, gone := puts(keys("live", 500), "first"), keys("gone", 4000)
			f.write(live)
			f.write(puts(gone, "first"))
			f.write(deletes(gone))
			f.purge(4000)
			require.Equal(t, contents(live), f.scan(ring.Everything, nil))

			again := puts(gone[:100], "again")
			f.write(again)
			f.join("d")
			require.Equal(t, contents(append(live, again...)), f.scan(ring.Everything, nil))
		})
	}
}

// dropOnly hides a storage's Remove.
type dropOnly struct{ records.Storage }

func TestDeletesGoByThemselvesAndSpareValuesWithTheirHash(t *testing.T) {
	t.Parallel()
	settings := quickPurges
	settings.HashTag = new("{}")
	settings.RepairEvery = new(ring.Duration(time.Second))
	f := newFleet(t, settings)
	f.joinWith(func(id string, s *faultyStorage) records.Storage {
		if id == "c" {
			return dropOnly{s}
		}
		return s
	}, "a", "b", "c")
	live := puts([]string{"{user}name"}, "Ada")
	f.write(live)
	f.write(deletes([]string{"{user}email", "{other}1", "{other}2", "plain"}))
	for f.storedDeletes() != 1 { // c cannot drop the one that shares its hash with a value
		require.NoError(t, f.ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
	require.Equal(t, contents(live), f.scan(ring.Everything, nil))
	for id, m := range f.nodes {
		have, err := m.storage.Get(f.ctx, records.Position{Hash: f.ring.Ring().Hash("{user}"), Key: []byte("{user}name")})
		require.NoError(t, err)
		require.True(t, have.Found(), id)
	}
}

// recorder keeps the writes that pass through it, so that they can arrive again much later.
type recorder struct {
	mu     sync.Mutex
	writes []func() *http.Request
}

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body)
	again := func() *http.Request {
		clone := request.Clone(context.Background())
		clone.Body = io.NopCloser(bytes.NewReader(body))
		clone.Close = true
		return clone
	}
	if strings.HasSuffix(request.URL.Path, "/put") {
		r.mu.Lock()
		r.writes = append(r.writes, again)
		r.mu.Unlock()
	}
	return http.DefaultTransport.RoundTrip(again())
}

func TestALateWriteDoesNotUndoAPurgedDeleteAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, quickPurges)
	configs := f.joinWith(func(_ string, s *faultyStorage) records.Storage { return s }, "a", "b", "c")
	network := new(recorder)
	slow, err := records.NewClient(f.ring, records.ClientConfig{HTTPClient: &http.Client{Transport: network}})
	require.NoError(t, err)
	require.NoError(t, slow.Put(f.ctx, "key", []byte("old")))
	require.NoError(t, slow.Close())
	require.NoError(t, f.store.Delete(f.ctx, "key"))
	f.purge(1)

	for _, config := range configs {
		m := f.nodes[config.Node.ID]
		m.Node = f.restart(config, m.storage)
	}
	require.GreaterOrEqual(t, len(network.writes), 2)
	for _, write := range network.writes {
		reply, err := http.DefaultTransport.RoundTrip(write())
		require.NoError(t, err)
		answer, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		require.Contains(t, string(answer), "since before a purge")
	}
	_, found, err := f.store.Get(f.ctx, "key")
	require.NoError(t, err)
	require.False(t, found)

	// The floor goes to owners that never saw the purge.
	batch := f.start("d", "e", "f")
	batch.Leave = []string{"a", "b", "c"}
	f.run(batch)
	for _, id := range []string{"d", "e", "f"} {
		require.EqualValues(t, 2, f.nodes[id].Floor(ring.Everything).Sealed, id)
	}
	require.NoError(t, f.store.Put(f.ctx, "key", []byte("new")))

	require.NoError(t, f.nodes["a"].Close())
	require.NoError(t, os.WriteFile(filepath.Join(configs[0].Node.Dir, "ringward-floors.json"), []byte(`{"format": 1, "flo`), 0o600))
	configs[0].Storage = f.nodes["a"].storage
	_, err = records.Start(f.ctx, configs[0])
	require.ErrorContains(t, err, "ringward-floors.json is damaged")
}

func TestANodeDoesNotStartWithoutItsOwnFloors(t *testing.T) {
	t.Parallel()
	f := newFleet(t, quickPurges)
	configs := f.joinWith(func(_ string, s *faultyStorage) records.Storage { return s }, "a", "b", "c")
	require.NoError(t, f.store.Delete(f.ctx, "key"))
	f.purge(1)
	a := f.nodes["a"]
	require.NoError(t, a.Close())
	config := configs[0]
	config.Storage = a.storage
	requireRefused := func(want string) {
		n, err := records.Start(f.ctx, config)
		if err == nil {
			require.NoError(t, n.Close())
		}
		require.ErrorContains(t, err, want)
	}
	file := filepath.Join(config.Node.Dir, "ringward-floors.json")
	own, err := os.ReadFile(file)
	require.NoError(t, err)
	ofAnother, err := os.ReadFile(filepath.Join(configs[1].Node.Dir, "ringward-floors.json"))
	require.NoError(t, err)

	require.NoError(t, os.Remove(file))
	requireRefused("ringward-floors.json is gone")
	require.NoError(t, os.WriteFile(file, ofAnother, 0o600))
	requireRefused("ringward-floors.json is not this node's")

	// Each piece of the advice gives the node its floor again.
	require.NoError(t, os.WriteFile(file, own, 0o600))
	a.Node = f.restart(config, a.storage)
	require.EqualValues(t, 1, a.Floor(ring.Everything).Sealed)
	require.NoError(t, a.Close())
	require.NoError(t, os.RemoveAll(config.Node.Dir))
	a.Node = f.restart(config, a.storage)
	require.NoError(t, a.Ready(f.ctx))
	require.EqualValues(t, 1, a.Floor(ring.Everything).Sealed)
}

// lateScans gives a record in its next Scan, as if that had run before the record was deleted.
type lateScans struct {
	*faultyStorage
	record atomic.Pointer[records.Record]
}

func (s *lateScans) Scan(ctx context.Context, from records.Position, last uint64, visit func(records.Record) bool) error {
	if r := s.record.Load(); r != nil && from.Hash == r.Hash && s.record.CompareAndSwap(r, nil) {
		visit(*r)
	}
	return s.faultyStorage.Scan(ctx, from, last, visit)
}

func TestAScanDoubtsAValueWhoseDeleteMayHaveBeenPurged(t *testing.T) {
	t.Parallel()
	settings := quickPurges
	settings.Replicas = 2 // so both answer every scan
	f := newFleet(t, settings)
	late := new(lateScans)
	f.joinWith(func(id string, s *faultyStorage) records.Storage {
		if id == "b" {
			late.faultyStorage = s
			return late
		}
		return s
	}, "a", "b")
	require.NoError(t, f.store.Put(f.ctx, "key", []byte("old")))
	require.NoError(t, f.store.Delete(f.ctx, "key"))
	f.purge(1)

	at := records.Position{Hash: f.ring.Ring().Hash("key"), Key: []byte("key")}
	late.record.Store(&records.Record{Position: at, Stamp: guard.NewStamp(1, 1, 1), Value: []byte("old")})
	require.Empty(t, f.scan(ring.Span{First: at.Hash, Last: at.Hash}, nil))
	require.Nil(t, late.record.Load())
}

func TestNothingIsPurgedWhileAnOwnerIsAwayOrTakesNoPart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, quickPurges)
	configs := f.joinWith(func(_ string, s *faultyStorage) records.Storage { return s }, "a", "b", "c")
	f.write(deletes(keys("gone", 30)))
	c := f.nodes["c"]
	earlier := configs[2]
	earlier.Earlier = &records.Earlier{Append: records.Record.Append}
	c.Node = f.restart(earlier, c.storage)
	require.Equal(t, change.RepairIncomplete, f.repair().State)
	require.GreaterOrEqual(t, f.storedDeletes(), 60)

	require.NoError(t, c.Close())
	repair := f.repair()
	require.Equal(t, change.RepairIncomplete, repair.State)
	require.Zero(t, repair.Purged)

	c.Node = f.restart(configs[2], c.storage)
	require.NoError(t, c.Ready(f.ctx))
	for f.repair().State != change.RepairDone { // the others may not know yet that it is back
		require.NoError(t, f.ctx.Err())
	}
	require.Zero(t, f.storedDeletes())
}
