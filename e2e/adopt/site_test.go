package adopt_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ringtest"
)

// site is an operator with a directory of configs. Nothing dials the servers in them.
type site struct {
	operator
	dir string
}

func newSite(t *testing.T) site {
	t.Parallel()
	return site{operator: newOperator(t), dir: t.TempDir()}
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) text(name string) string { return string(s.read(s.path(name))) }

// save writes a file in one step, and returns its path.
func (s site) save(name, text string) string {
	s.Helper()
	require.NoError(s, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	require.NoError(s, os.WriteFile(s.path(".saving"), []byte(text), 0o600))
	require.NoError(s, os.Rename(s.path(".saving"), s.path(name)))
	return s.path(name)
}

func (s site) spawn(args ...string) *processtest.Process {
	return processtest.Spawn(s.T, processtest.Ringward(s), append(args, "--server", s.url)...)
}

// refused runs a command that must fail, and returns what it said.
func (s site) refused(args ...string) string {
	s.Helper()
	p := s.spawn(args...)
	require.Equal(s, 1, p.Wait(), "%v", args)
	return p.Output()
}

func (s site) importNginx(ring, path string) {
	s.Helper()
	s.run("", "import", ring, path, "--from", "nginx", "--pool", ring, "--overlap", "0s")
}

func (s site) join(ring, addr string) { s.run("", "join", ring, addr+"="+addr) }

func (s site) waitFor(name, text string) {
	s.Helper()
	require.Eventually(s, func() bool {
		now, _ := os.ReadFile(s.path(name))
		return strings.Contains(string(now), text)
	}, ringtest.Patience, 10*time.Millisecond, "%s never had %q", name, text)
}

func exportNginx(ring, output string, more ...string) []string {
	return append([]string{"export", ring, "--to", "nginx", "--output", output}, more...)
}

func upstream(name string, servers ...string) string {
	return "upstream " + name + " {\n    hash $arg_id consistent;\n    server " + strings.Join(servers, ";\n    server ") + ";\n}\n"
}

func mainConfig(http string) string {
	return fleettest.NginxMain + "http {\n" + fleettest.NginxHTTP + http + "\n}\n"
}
