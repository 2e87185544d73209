package coordinator_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
	rules "github.com/ringward/ringward/transition/restore"
)

// Every version must open the fixtures of every earlier format. Once a format
// is released, its files are never written again.
var writeFixtures = flag.Bool("write-fixtures", false, "write the fixtures of the present format")

const formatOne = "testdata/format1"

// recalled is what a fixture's ring must answer, in terms that no format changes.
type recalled struct {
	Name    string   `json:"name"`
	Owners  []string `json:"owners"`  // by epoch, the phase and whom some keys are read from
	History []string `json:"history"` // newest first
	Changes []string `json:"changes"`
}

func recall(t *testing.T, a *admin.Client, name string, until uint64) recalled {
	got := recalled{Name: name}
	history, err := a.Epochs(t.Context(), name, change.Filter{Before: until + 1, Limit: 1000})
	require.NoError(t, err)
	for _, entry := range history.Epochs {
		r := ringAt(t, a, name, entry.Epoch)
		line := fmt.Sprint(r.Epoch(), " ", r.Phase(), " ", r.NumNodes(), " nodes")
		for i := range uint64(6) {
			line += fmt.Sprint(" ", r.RangeOf(i*(math.MaxUint64/5)).Writers(r.Phase()))
		}
		got.Owners = append(got.Owners, line)
		got.History = append(got.History, entry.Summary)
	}
	changes, err := a.Changes(t.Context(), name, 1000)
	require.NoError(t, err)
	for _, c := range changes {
		got.Changes = append(got.Changes, fmt.Sprint(c.ID, " ", c.Summary))
	}
	return got
}

func requireFixture(t *testing.T, a *admin.Client) {
	var want []recalled
	require.NoError(t, json.Unmarshal(readFile(t, formatOne+"/want.json"), &want))
	rings, err := a.Rings(t.Context())
	require.NoError(t, err)
	require.Len(t, rings, len(want))
	for _, w := range want {
		got := recall(t, a, w.Name, uint64(len(w.History)))
		require.Equal(t, w.Owners, got.Owners)
		require.Equal(t, w.History, got.History)
		require.ElementsMatch(t, w.Changes, got.Changes)
		requireTenures(t, a, w.Name)
	}
}

func TestDataDirectoryOfFormatOne(t *testing.T) {
	t.Parallel()
	packed, err := zip.OpenReader(formatOne + "/data-dir.zip")
	require.NoError(t, err)
	defer packed.Close()
	s := ringtest.Start(t, func(c *server.Config) { require.NoError(t, os.CopyFS(c.Store.DataDir, packed)) })
	requireFixture(t, s.Admin)

	// The transition goes on under the leases that were stored, and the change behind it follows.
	f := &fleet{Client: s.Admin, t: t, name: "shared"}
	require.NoError(t, json.Unmarshal(readFile(t, formatOne+"/leases.json"), &f.leases))
	require.Equal(t, ring.Transfer, f.ring().Phase())
	require.InDelta(t, 0.5, f.driveTo(ring.Stable).Share("n4"), 0.01)
	f.grant("n5", 0)
	f.driveTo(ring.Announce)
	require.Equal(t, 5, f.driveTo(ring.Stable).NumNodes())
}

func TestBackupOfFormatOne(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	r := restoration(t, ringstore.Config{DataDir: t.TempDir()}, readFile(t, formatOne+"/backup"))
	r.Backup.Taken = time.Now() // whatever this machine's clock says
	_, err := coordinator.Restore(t.Context(), r)
	require.NoError(t, err)
	s.Config.Store = r.Store
	s.Restart()
	requireFixture(t, s.Admin)
}

func TestWriteFixtures(t *testing.T) {
	if !*writeFixtures {
		t.Skip("needs -write-fixtures")
	}
	dir := fmt.Sprint("testdata/format", ringstore.Format)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	s := ringtest.Start(t)
	for _, placement := range []ring.Placement{ring.Balanced, ring.Tokens, ring.Nginx, ring.Ketama} {
		settings := ringtest.Timed(0)
		settings.Placement = placement
		if placement == ring.Balanced {
			settings.Partitions = 16
		}
		if placement == ring.Tokens {
			settings.VNodes = 4
		}
		ringtest.Create(t, s.Admin, "timed-"+string(placement), settings, "10.0.0.1:80", "10.0.0.2:80")
	}
	for i := range 10 { // enough epochs for a second checkpoint
		ringtest.Run(t, s.Admin, "timed-balanced", ringtest.Join(fmt.Sprint("unix:/run/é", i)))
	}
	exclusive := newFleet(t, s.Admin, "exclusive", ring.Exclusive, time.Hour, "n1", "n2")
	_, err := s.Admin.Submit(t.Context(), "exclusive", change.Batch{Leave: []string{"n2"}, Reason: "retired"}, 0)
	require.NoError(t, err)
	exclusive.driveTo(ring.Announce)
	exclusive.driveTo(ring.Stable)
	shared := newFleet(t, s.Admin, "shared", ring.Shared, time.Hour, "n1", "n2", "n3")
	_, err = s.Admin.Submit(t.Context(), "shared", change.Batch{Replicas: 2}, 0)
	require.NoError(t, err)
	shared.driveTo(ring.Announce)
	shared.driveTo(ring.Stable)
	shared.join("n4")
	shared.driveTo(ring.Transfer)
	_, err = s.Admin.Submit(t.Context(), "shared", ringtest.Join("n5"), 0)
	require.NoError(t, err)

	rings, err := s.Admin.Rings(t.Context())
	require.NoError(t, err)
	var want []recalled
	for _, r := range rings {
		want = append(want, recall(t, s.Admin, r.Name, r.Epoch))
	}
	writeJSON(t, filepath.Join(dir, "want.json"), want)
	writeJSON(t, filepath.Join(dir, "leases.json"), shared.leases)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "backup"), backUp(t, s.Admin), 0o644))
	s.Stop()
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	require.NoError(t, errors.Join(w.AddFS(os.DirFS(s.Config.Store.DataDir)), w.Close()))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data-dir.zip"), packed.Bytes(), 0o644))
}

func writeJSON[T any](t *testing.T, path string, value T) {
	data, err := json.MarshalIndent(value, "", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(data, '\n'), 0o644))
}

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// FuzzRestore gives each input a checksum that matches, to reach all that lies behind it.
func FuzzRestore(f *testing.F) {
	const head = "ringward backup format 1\n"
	for line := range bytes.Lines(readFile(f, formatOne+"/backup")) {
		if bytes.HasPrefix(line, []byte("ring ")) && len(line) < 4000 {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		file := append([]byte(head), records...)
		file = fmt.Appendf(file, "sha256 %x\n", sha256.Sum256(file))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if b, err := ringstore.ReadBackup(bytes.NewReader(file)); err == nil {
			sources, err := rules.Sources(b.Rings, nil)
			require.NoError(t, err)
			for _, source := range sources {
				if result, err := source.Restore(rules.Conditions{Taken: b.Taken, Now: time.Now()}); err == nil {
					require.Equal(t, ring.Stable, result.Step.Ring.Phase())
					require.Greater(t, result.Step.Ring.Epoch(), result.From.Ring.Epoch())
				}
			}
		}
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20+1000*len(file)))
	})
}
