package export

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

func upstream(name string, servers ...string) string {
	return fmt.Sprintf("upstream %s {\n    hash $uri consistent;\n    server %s;\n}\n", name, strings.Join(servers, ";\n    server "))
}

func ringOf(t *testing.T, name string, servers ...string) Source {
	t.Helper()
	fleet, err := adopt.Import(adopt.Nginx, strings.NewReader(upstream(name, servers...)), "")
	require.NoError(t, err)
	return func() (*ring.Ring, error) { return fleet.Ring(name, "uid", time.Time{}) }
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// configOf exports to a file with that text, in a directory that becomes the current one.
func configOf(t *testing.T, text string) Config {
	t.Helper()
	t.Chdir(t.TempDir())
	write(t, "out", text)
	return Config{To: adopt.Nginx, Output: "out"}
}

func (c Config) withExec(command string) Config {
	c.Exec = command
	return c
}

func (c Config) withBase(base string) Config {
	c.Options.Base = base
	return c
}

// namedPipe lets a test and a command wait for each other: a read blocks until the other side writes.
func namedPipe(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, syscall.Mkfifo(name, 0o600))
}
