package node_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func diskEpoch(t *testing.T, m *member) uint64 {
	var file struct {
		Epoch uint64 `json:"disk_epoch"`
	}
	data, err := os.ReadFile(filepath.Join(m.config.Dir, "ringward-node.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &file))
	return file.Epoch
}

func TestRestartsMoveNothingAndKeepWhatAnOperatorSet(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	config := f.config("a")
	config.Weight = 2
	config.Zone = "east"
	members := append(f.join("b", "c", "d"), f.startReady(config))
	a, _ := f.latest().Node("a")
	require.Equal(t, 2.0, a.Weight)
	require.Equal(t, "east", a.Zone)
	f.run(change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Weight: new(0.5), Zone: new("west")}}}})
	f.fill()
	before := f.latest()
	stop := f.traffic()
	for _, m := range members {
		require.NoError(t, m.Client().WaitFor(f.ctx, before.Epoch()))
		m.stop()
		m = f.startReady(m.config)
		require.LessOrEqual(t, diskEpoch(t, m), before.Epoch(), "a restart is no move")
		kept, err := client.ReadFile(filepath.Join(m.config.Dir, "ringward-ring.json"))
		require.NoError(t, err)
		require.GreaterOrEqual(t, kept.Epoch(), before.Epoch())
		f.latest()
	}
	stop()
	f.requireFilled()
	require.Equal(t, before.Ranges(), f.latest().Ranges())
	a, _ = f.latest().Node("a")
	require.Equal(t, 0.5, a.Weight)
	require.Equal(t, "west", a.Zone)
}

func TestARemovedNodeDropsItsDataAndDoesNotRejoin(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(2))
	a := f.join("a", "b")[0]
	f.fill()
	a.stop()
	f.untilDown("a")
	f.run(change.Batch{Leave: []string{"a"}})
	removed := f.latest().Epoch()
	a = f.start(a.config)
	require.ErrorIs(t, a.Ready(f.ctx), node.ErrLeft)
	ringtest.Eventually(t, "a drops", func() bool { return len(a.store.all()) == 0 })
	require.Equal(t, removed, diskEpoch(t, a), "the disk records a move that it missed")
	require.Equal(t, removed, f.latest().Epoch())
	f.run(ringtest.Join("a"))
	ringtest.Eventually(t, "an operator can add it again", func() bool { return a.Ready(f.ctx) == nil })
	require.Len(t, a.store.all(), keys)
}

func TestADirectoryServesOneNodeOfOneRing(t *testing.T) {
	t.Parallel()
	f, other := newFleet(t, shared(1)), newFleet(t, shared(1))
	a := f.join("a")[0]
	other.join("b")
	f.fill()
	refused := func(text string, alter func(*node.Config)) {
		t.Helper()
		config := a.config
		alter(&config)
		_, err := node.Start(f.ctx, config)
		require.ErrorContains(t, err, text)
		require.Len(t, a.store.all(), keys)
	}
	refused("another node is running", func(*node.Config) {})
	a.stop()
	refused(`holds the data of node "a"`, func(c *node.Config) { c.ID = "b" })
	refused(`of ring "test"`, func(c *node.Config) { c.Ring = "other" })
	refused("uid", func(c *node.Config) { c.Endpoints = []string{other.URL} })
	require.NoError(t, os.Remove(filepath.Join(a.config.Dir, "ringward-ring.json")))
	refused("uid", func(c *node.Config) { c.Endpoints = []string{other.URL} })

	file := filepath.Join(a.config.Dir, "ringward-node.json")
	valid, err := os.ReadFile(file)
	require.NoError(t, err)
	for text, content := range map[string]string{"is damaged": string(valid[:20]), "upgrade": `{"format": 2}`, "delete it": ""} {
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		refused(text, func(*node.Config) {})
	}
	require.NoError(t, os.WriteFile(file, valid, 0o600))
	f.startReady(a.config)
	f.requireFilled()
}

func TestNothingStartsFromTheKeptRingAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.join("a")[0]
	a.stop()
	f.Stop()
	ctx, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := node.Start(ctx, a.config)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	ringtest.Create(t, f.Admin, "timed", ringtest.Timed(0))
	for text, alter := range map[string]func(*node.Config){
		"needs a Store and a Dir": func(c *node.Config) { c.Dir = "" },
		"one or the other":        func(c *node.Config) { c.Stateless = true },
		"addr is missing":         func(c *node.Config) { c.Addr = "" },
		"cannot be dialled":       func(c *node.Config) { c.Addr = "127.0.0.1:225460" },
		"printable":               func(c *node.Config) { c.ID = "a\nb" },
		"weight must be":          func(c *node.Config) { c.Weight = -1 },
		"no coordinator":          func(c *node.Config) { c.Endpoints = nil },
		"absent":                  func(c *node.Config) { c.Ring = "absent" },
		"is timed":                func(c *node.Config) { c.Ring = "timed" },
		"need handoff exclusive":  func(c *node.Config) { c.Release = func([]node.Ownership) {} },
	} {
		config := f.config("a")
		alter(&config)
		_, err := node.Start(f.ctx, config)
		require.ErrorContains(t, err, text)
	}
	require.Zero(t, f.latest().NumNodes())
}
