// Package fleettest starts real nginx, twemproxy and memcached processes for
// tests, and asks them who owns a key. They listen on loopback addresses and
// unix sockets only, and stop when the test ends. A test is skipped, with a
// message, if a program that it needs is not installed.
package fleettest

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience is generous, since tests share their machine.
const patience = 30 * time.Second

// SocketPath returns a path for a unix socket. Those under t.TempDir can be too long.
func SocketPath(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "fleet")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s.sock")
}

// network tells a socket's path from a host:port.
func network(addr string) string {
	if strings.HasPrefix(addr, "/") {
		return "unix"
	}
	return "tcp"
}

// Process is a running program.
type Process struct {
	// Addr is where it listens: a host:port or a socket's path.
	Addr string
	PID  int
	stop func()
}

// Stop ends the process before the test does, and waits for it.
func (p *Process) Stop() { p.stop() }

// Program returns the path of an installed program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/" + name) // on root's PATH only
	}
	if err != nil {
		t.Skipf("%s is not installed: on Debian, apt-get install %[1]s", name)
	}
	return path
}

// start runs a program, and returns once it accepts connections at addr.
func start(t testing.TB, addr, program string, args ...string) *Process {
	t.Helper()
	var output bytes.Buffer
	cmd := exec.Command(Program(t, program), args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // being killed is how it ends
	}()
	p := &Process{Addr: addr, PID: cmd.Process.Pid, stop: sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended by itself
		<-ended
	})}
	t.Cleanup(p.Stop)

	deadline := time.After(patience)
	for {
		if conn, err := net.Dial(network(addr), addr); err == nil {
			conn.Close()
			return p
		}
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
			p.Stop()
		}
		t.Fatalf("%s does not listen on %s:\n%s", program, addr, &output)
	}
}

func writeConfig(t testing.TB, dir, name string, text []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}
