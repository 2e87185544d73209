package ringstore_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/transition"
)

// tampered is a store whose keys a test edits behind its back. Ring a has a key
// of every kind, and ring b is there to go on.
type tampered struct {
	*store
	config ringstore.Config
	etcd   *clientv3.Client
}

func newTampered(t *testing.T, m *etcdtest.Member) tampered {
	config := configFor(m)
	config.Prefix = "/" + strings.ReplaceAll(t.Name(), "/", "-") + "/"
	s := tampered{store: open(t, config), config: config, etcd: m.Client()}
	s.create("a")
	s.create("b")
	ctx := t.Context()
	step := nextStep(t, s.Snapshot("a"), 1, 1)
	step.Departed = []transition.Departure{{ID: strings.Repeat("x", 600<<10)}} // in chunks
	step.Ended = []change.Status{{Cause: change.Cause{ID: 1}}}
	require.NoError(t, s.Commit(ctx, ringstore.Leadership{}, s.Snapshot("a"), step))
	require.NoError(t, s.Submit(ctx, s.Snapshot("a"), transition.Change{Cause: change.Cause{ID: 2}}))
	require.NoError(t, s.Abort(ctx, s.Snapshot("a"), 2, "someone"))
	return s
}

// first returns the first key under a prefix.
func (s tampered) first(prefix string) *mvccpb.KeyValue {
	found, err := s.etcd.Get(s.t.Context(), s.config.Prefix+prefix, clientv3.WithPrefix(), clientv3.WithLimit(1))
	require.NoError(s.t, err)
	require.NotEmpty(s.t, found.Kvs, prefix)
	return found.Kvs[0]
}

// noValue makes set delete the key.
const noValue = "(deleted)"

func (s tampered) set(key, value string) {
	op := clientv3.OpPut(key, value)
	if value == noValue {
		op = clientv3.OpDelete(key)
	}
	_, err := s.etcd.Do(s.t.Context(), op)
	require.NoError(s.t, err)
}

func (s *store) awaitDamage(name string) (damage *ringstore.Damage) {
	ringtest.Eventually(s.t, "the damage to be seen", func() bool {
		_, damage = s.Lookup(name)
		return damage != nil
	})
	require.Nil(s.t, s.Snapshot(name))
	return damage
}

func (s *store) partialBackup() *ringstore.Backup {
	var file bytes.Buffer
	require.NoError(s.t, s.PartialBackup(s.t.Context(), &file))
	backup, err := ringstore.ReadBackup(bytes.NewReader(file.Bytes()))
	require.NoError(s.t, err)
	return backup
}

func TestDamagedKeyStopsOnlyItsRing(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	for name, c := range map[string]struct{ key, value, saying string }{
		"head":               {key: "live/a/head", value: "{", saying: "live/a/head is damaged"},
		"head deleted":       {key: "live/a/head", value: noValue, saying: "live/a/head is missing"},
		"head null":          {key: "live/a/head", value: "null", saying: "epoch 0 cannot be read"},
		"head older":         {key: "live/a/head", value: `{"epoch":1}`, saying: "there is an epoch 2"},
		"head in transition": {key: "live/a/head", value: `{"epoch":2,"active":{}}`, saying: "does not fit the phase"},
		"head as chunks":     {key: "live/a/head", value: "@live/", saying: "names no chunks"},
		"last change":        {key: "live/a/last-change", value: `"two"`, saying: "last-change is damaged"},
		"last change gone":   {key: "live/a/last-change", value: noValue, saying: "last-change is missing"},
		"open change":        {key: "live/a/open/", value: "", saying: "open/00000000000000000002 is damaged"},
		"another change":     {key: "live/a/open/", value: "{}", saying: "holds change 0"},
		"abort":              {key: "live/a/abort/", value: "7", saying: "abort/00000000000000000002 is damaged"},
		"departed":           {key: "live/a/departed", value: "\xff", saying: "departed is damaged"},
		"grant":              {key: "live/a/grant/", value: "[", saying: "grant/n is damaged"},
		"delta":              {key: "log/a/", value: "junk", saying: "log/a/00000000000000000002 is damaged"},
		"delta deleted":      {key: "log/a/", value: noValue, saying: "epoch 2 cannot be read"},
		"checkpoint":         {key: "past/a/checkpoint/", value: "junk", saying: "checkpoint/18446744073709551614 is damaged"},
		"checkpoint deleted": {key: "past/a/checkpoint/", value: noValue, saying: "epoch 2 cannot be read"},
		"chunk":              {key: "chunk/live/a/", value: "junk", saying: "chunk/live/a/departed/"},
		"chunk deleted":      {key: "chunk/live/a/", value: noValue, saying: "chunk/live/a/departed/"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTampered(t, m)
			_, err := s.Grant(t.Context(), s.Snapshot("a"), "n", lease.Claim{})
			require.NoError(t, err)
			whole, other, kv := s.Snapshot("a"), s.Snapshot("b"), s.first(c.key)
			s.set(string(kv.Key), c.value)

			running, started := s.store, open(t, s.config)
			// A running store has no need to read a checkpoint or a chunk again.
			noticing := []*store{started}
			if strings.HasPrefix(c.key, "live/") || strings.HasPrefix(c.key, "log/") {
				noticing = append(noticing, running)
			}
			for _, s := range noticing {
				damage := s.awaitDamage("a")
				require.ErrorContains(t, damage, c.saying)
				require.ErrorIs(t, damage, refusal.Unavailable)
			}
			require.ErrorContains(t, running.Backup(t.Context(), io.Discard), "ring a is damaged")
			partial := running.partialBackup()
			require.Len(t, partial.Rings, 1)
			require.Equal(t, "b", partial.Rings[0].Ring.Name())
			require.Len(t, partial.Omitted, 1)
			require.Contains(t, partial.Omitted[0], c.saying)
			require.Same(t, other, running.Snapshot("b"))
			running.advance(ringstore.Leadership{}, "b", 1)

			s.set(string(kv.Key), string(kv.Value))
			for _, s := range []*store{running, started} {
				ringtest.Eventually(t, "the ring to be whole", func() bool { return s.Snapshot("a") != nil })
				require.Equal(t, whole.Ring.Checksum(), s.Snapshot("a").Ring.Checksum())
				require.Equal(t, whole.Open, s.Snapshot("a").Open)
			}
			started.close()

			s.set(string(kv.Key), c.value)
			if len(noticing) == 1 {
				s.store = open(t, s.config)
			}
			require.NoError(t, s.DeleteDamaged(t.Context(), s.awaitDamage("a")))
			snap, damage := s.Lookup("a")
			require.True(t, snap == nil && damage == nil)
			s.create("a")
			s.advance(ringstore.Leadership{}, "a", 1)
			require.NoError(t, s.Backup(t.Context(), io.Discard))
		})
	}
}

func TestKeysOfNoRingStopNothing(t *testing.T) {
	t.Parallel()
	s := newTampered(t, etcdtest.Lone(t))
	for _, key := range []string{
		"junk", "live/junk", "live//head", "live/\xff/head", "live/c/junk", "live/a/junk", "live/a/head/junk", "live/a/open/junk", "live/a/abort/1",
		"live/a/lease", "load/junk", "lo/a/head", "log/a/junk", "log/c/00000000000000000001", "past/a/junk", "chunk/junk", "staged/a/junk", "leader", "live/~pulse",
	} {
		s.set(s.config.Prefix+key, "junk")
	}
	s.set(s.config.Prefix+"staged/a/everything", `["live/"]`)
	ringtest.Eventually(t, "a write", func() bool {
		snap := s.Snapshot("a")
		return s.Commit(t.Context(), ringstore.Leadership{}, snap, nextStep(t, snap, 1, 1)) == nil
	})

	started := open(t, s.config)
	started.lead()
	require.NoError(t, started.DeleteAbandonedChunks(t.Context()))
	for _, s := range []*store{s.store, started} {
		require.NotNil(t, s.synced("a"))
		whole, damaged := s.List()
		require.Len(t, whole, 2)
		require.Empty(t, damaged)
	}
	var backup bytes.Buffer
	require.NoError(t, started.Backup(t.Context(), &backup))
	saved, err := ringstore.ReadBackup(bytes.NewReader(backup.Bytes()))
	require.NoError(t, err)
	require.Len(t, saved.Rings, 2)
}

// The format key belongs to all rings, so nothing can be served without it.
func TestDamagedFormatKeyIsNamedAndCanBeMended(t *testing.T) {
	t.Parallel()
	s := newTampered(t, etcdtest.Lone(t))
	s.set(s.config.Prefix+"format", "junk")
	ringtest.Eventually(t, "the store to say so", func() bool { return s.Err() != nil && strings.Contains(s.Err().Error(), "format has changed") })
	s.set(s.config.Prefix+"format", "1")
	ringtest.Eventually(t, "the store to go on", func() bool { return s.Err() == nil })
	s.advance(ringstore.Leadership{}, "a", 1)
}

func TestDeletingADamagedRingSparesOneThatWasMended(t *testing.T) {
	t.Parallel()
	s := newTampered(t, etcdtest.Lone(t))
	head := s.first("live/a/head")
	s.set(string(head.Key), "junk")
	damage := s.awaitDamage("a")
	s.set(string(head.Key), string(head.Value))
	require.ErrorIs(t, s.DeleteDamaged(t.Context(), damage), ringstore.ErrStale)
	ringtest.Eventually(t, "the ring", func() bool { return s.Snapshot("a") != nil })
}

func TestDamagedHistoryStopsNoRingButIsNamed(t *testing.T) {
	t.Parallel()
	s := newTampered(t, etcdtest.Lone(t))
	ended := s.first("past/a/ended/")
	s.set(string(ended.Key), "junk")
	started := open(t, s.config)
	started.advance(ringstore.Leadership{}, "a", 1)
	_, _, err := started.EndedChange(t.Context(), "a", 1)
	require.ErrorContains(t, err, string(ended.Key))
	require.ErrorContains(t, started.Backup(t.Context(), io.Discard), string(ended.Key))
	partial := started.partialBackup()
	require.Len(t, partial.Rings, 2)
	require.Len(t, partial.Omitted, 1)
	require.Contains(t, partial.Omitted[0], string(ended.Key))

	s.set(string(ended.Key), string(ended.Value)+"\n") // as an editor would leave it
	var backup bytes.Buffer
	require.NoError(t, started.Backup(t.Context(), &backup))
	_, err = ringstore.ReadBackup(bytes.NewReader(backup.Bytes()))
	require.NoError(t, err)
}
