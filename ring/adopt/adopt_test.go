package adopt

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/ringward/ringward/ring"
)

// recording is a folder of testdata: a config, and the owners that the real program gave its keys.
type recording struct {
	from       Program
	name, path string
}

func recordings(t testing.TB) (all []recording) {
	paths, err := filepath.Glob("testdata/*/input.*")
	require.NoError(t, err)
	require.Len(t, paths, 5)
	for _, path := range paths {
		name := filepath.Base(filepath.Dir(path))
		program, _, _ := strings.Cut(name, "-")
		all = append(all, recording{from: Program(program), name: name, path: path})
	}
	return all
}

func (c recording) assertOwners(t *testing.T, r *ring.Ring) {
	t.Helper()
	lines := slices.Collect(strings.Lines(read(t, filepath.Join("testdata", c.name, "owners.tsv"))))
	require.Len(t, lines, 400)
	for _, line := range lines {
		key, want := cutLast(strings.TrimSuffix(line, "\n"), "\t")
		owner, _ := r.Owner(key)
		assert.Equal(t, want, owner.ID, "key %q", key)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// writeFiles makes files from pairs of a name and a text, and returns the first one's path.
func writeFiles(t *testing.T, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(dir, pair[0])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(pair[1]), 0o600))
	}
	return filepath.Join(dir, pairs[0])
}

func mustImport(t *testing.T, from Program, text string) *Fleet {
	t.Helper()
	fleet, err := Import(from, strings.NewReader(text), "")
	require.NoError(t, err)
	return fleet
}

func ringOf(t *testing.T, fleet *Fleet) *ring.Ring {
	t.Helper()
	r, err := fleet.Ring("fleet", "uid", time.Time{})
	require.NoError(t, err)
	return r
}

// describeNodes writes each node as "id[=addr] weight[ down]".
func describeNodes(fleet *Fleet) (all []string) {
	for _, n := range fleet.Nodes {
		text := n.ID
		if n.Addr != n.ID {
			text += "=" + n.Addr
		}
		text += fmt.Sprint(" ", n.Weight)
		if !n.Up {
			text += " down"
		}
		all = append(all, text)
	}
	return all
}

// assertRefused takes pairs of an input and a part of the error that it must get.
func assertRefused(t *testing.T, from Program, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		_, err := Import(from, strings.NewReader(pair[0]), "")
		assert.ErrorContains(t, err, pair[1], "%.200s", pair[0])
	}
}

func TestEveryRecordedKeyMatches(t *testing.T) {
	for _, c := range recordings(t) {
		t.Run(c.name, func(t *testing.T) {
			fleet, err := ImportFile(c.from, c.path, "")
			require.NoError(t, err)
			assert.Equal(t, ring.Timed, fleet.Settings.Handoff)
			c.assertOwners(t, ringOf(t, fleet))
		})
	}
}

func TestHowAFileWasSavedDoesNotMatter(t *testing.T) {
	for _, c := range recordings(t) {
		clean := read(t, c.path)
		windows := strings.ReplaceAll(clean, "\n", "\r\n")
		powershell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		require.NoError(t, err)
		for _, text := range []string{windows, "\ufeff" + windows, powershell, "\n\n" + strings.TrimSpace(clean)} {
			assert.Equal(t, mustImport(t, c.from, clean), mustImport(t, c.from, text), c.name)
		}
	}
}

// endless is an input that must not be read to its end.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, "# more\n"), nil }

func TestUnusableInputIsRefused(t *testing.T) {
	_, err := Import(Nginx, endless{}, "")
	assert.ErrorIs(t, err, errTooLong)
	_, err = ImportFile(Nginx, filepath.Join(t.TempDir(), "absent"), "")
	assert.ErrorIs(t, err, os.ErrNotExist)
	assertRefused(t, "haproxy", "", "choose nginx, twemproxy or redis")
	assertRefused(t, Nginx, "u\x00p\x00", "zero bytes")
	for _, c := range recordings(t) {
		for _, other := range []Program{Nginx, Twemproxy, Redis} {
			_, err := ImportFile(other, c.path, "")
			assert.Equal(t, other == c.from, err == nil, "%s as %s: %v", c.name, other, err)
		}
	}
}
