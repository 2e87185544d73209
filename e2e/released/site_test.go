//go:build unix

package released_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

// site is one installation: a coordinator of either version, which keeps its
// address and its store through upgrades. Its operator uses the released
// command line throughout.
type site struct {
	t               *testing.T
	released, today version
	dir, addr       string
	// store holds the flags that name the data directory or the etcd.
	store       []string
	coordinator *processtest.Process
	// credentials and the tokens are empty unless requireCredentials was called.
	credentials, operatorToken, nodeToken string
}

// newSite starts nothing.
func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.released, s.today = versions(t)
	s.addr = addrtest.Free(t)
	s.store = []string{"--data-dir", s.path("data")}
	return s
}

func (s *site) path(name ...string) string { return filepath.Join(s.dir, filepath.Join(name...)) }

func (s *site) url() string { return "http://" + s.addr }

// requireCredentials has the released version write a credentials file.
func (s *site) requireCredentials() {
	s.credentials = s.path("credentials.json")
	s.operatorToken = s.createCredential(s.released, "alice", "--role", "operator")
	s.nodeToken = s.createCredential(s.released, "nodes", "--role", "node")
}

func (s *site) createCredential(v version, args ...string) (token string) {
	s.t.Helper()
	return strings.TrimSpace(s.run(v, append([]string{"credential", "create"}, args...)...))
}

func (s *site) environment(token string) []string {
	return []string{"RINGWARD_SERVER=" + s.url(), "RINGWARD_CREDENTIALS=" + s.credentials, "RINGWARD_TOKEN=" + token, "RINGWARD_TOKEN_FILE="}
}

// spawn starts a program that finds the coordinator through its environment.
func (s *site) spawn(token, program string, args ...string) *processtest.Process {
	s.t.Helper()
	return processtest.Spawn(s.t, "env", slices.Concat(s.environment(token), []string{program}, args)...)
}

// serve stops the coordinator if one runs, and starts this version in its place.
func (s *site) serve(v version) {
	s.t.Helper()
	s.stopCoordinator()
	s.coordinator = s.spawn("", v.ringward, append([]string{"serve", "--listen", s.addr}, s.store...)...)
	s.coordinator.Expect(`serving.*http://`)
}

func (s *site) stopCoordinator() {
	s.t.Helper()
	if s.coordinator != nil {
		stop(s.t, s.coordinator)
		addrtest.AwaitClosed(s.t, s.addr)
		s.coordinator = nil
	}
}

// crashCoordinator is kill -9.
func (s *site) crashCoordinator() {
	s.coordinator.Kill()
	addrtest.AwaitClosed(s.t, s.addr)
	s.coordinator = nil
}

// stop ends a process cleanly.
func stop(t *testing.T, p *processtest.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	require.Zero(t, p.Wait())
}

// try runs a version's command line with a token, and returns what it printed.
func (s *site) try(v version, token string, args ...string) (stdout, stderr string, err error) {
	var out, complaints bytes.Buffer
	cmd := exec.CommandContext(ringtest.Context(s.t), v.ringward, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.environment(token)...)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	err = cmd.Run()
	return out.String(), complaints.String(), err
}

// run requires a command to succeed for the operator, and returns its standard output.
func (s *site) run(v version, args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(v, s.operatorToken, args...)
	require.NoError(s.t, err, "%s %s\n%s%s", v.ringward, strings.Join(args, " "), stdout, stderr)
	return stdout
}

// operate runs the released command line. The line is split at spaces.
func (s *site) operate(line string) string {
	s.t.Helper()
	return s.run(s.released, strings.Fields(line)...)
}

func (s *site) write(name, content string) {
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(content), 0o600))
}

func (s *site) ring(name string) (r wire.Ring) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.operate("ring show --json "+name)), &r))
	return r
}

// members returns the ids of a ring's members.
func (s *site) members(ring string) (ids []string) {
	s.t.Helper()
	for _, n := range s.ring(ring).Nodes {
		ids = append(ids, n.ID)
	}
	return ids
}

// until waits for a condition. Unlike require.Eventually, it asks on the test's
// own goroutine, so the condition may fail the test.
func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(ringtest.Patience)
	for !holds() {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", what)
		time.Sleep(20 * time.Millisecond)
	}
}
