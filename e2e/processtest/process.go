// Package processtest builds programs and runs them as processes that a test
// can pause and kill. It never leaves one running after the test.
package processtest

import (
	"bytes"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

var programs struct {
	sync.Mutex
	dir string
}

// Main is the TestMain of a package that calls Build.
func Main(m *testing.M) {
	endTurn, err := awaitTurn()
	if err != nil {
		panic(err)
	}
	defer endTurn()
	programs.dir, err = os.MkdirTemp("", "ringward-programs")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs.dir)
	m.Run()
}

// Build builds a main package, given by its import path, once for all tests.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	programs.Lock()
	defer programs.Unlock()
	require.NotEmpty(t, programs.dir, "the package's TestMain must call processtest.Main")
	program := filepath.Join(programs.dir, path.Base(pkg))
	if _, err := os.Stat(program); err != nil {
		out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, pkg).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	return program
}

// Ringward builds the ringward command.
func Ringward(t testing.TB) string { return Build(t, "github.com/ringward/ringward/cmd/ringward") }

// Process is a program that a test started. It is killed when the test ends,
// and its output is shown if the test failed.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
	// wrote is closed and replaced with each write.
	wrote chan struct{}
}

// Spawn starts a program.
func Spawn(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{}), wrote: make(chan struct{})}
	p.cmd.Stdout = p
	p.cmd.Stderr = p
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			out := p.Output()
			t.Logf("%s said:\n%s", p.cmd, out[max(0, len(out)-6000):])
		}
	})
	return p
}

// Write takes the program's output.
func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.wrote)
	p.wrote = make(chan struct{})
	return p.output.Write(data)
}

// Output returns all that the program has written.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Expect waits for the output to match, and returns the match and its groups.
func (p *Process) Expect(pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	timeout := time.After(ringtest.Patience)
	lastLook := false
	for {
		p.mu.Lock()
		match := re.FindStringSubmatch(p.output.String())
		wrote := p.wrote
		p.mu.Unlock()
		if match != nil {
			return match
		}
		require.False(p.t, lastLook, "%s never said %s", p.cmd, pattern)
		select {
		case <-wrote:
		case <-p.exited:
			lastLook = true
		case <-timeout:
			lastLook = true
		}
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9, and waits for the process to be gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(ringtest.Patience):
		require.FailNow(p.t, "timed out", "%s did not exit", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Coordinator is ringward serve in a process of its own.
type Coordinator struct {
	*Process
	URL, DataDir string
	flags        []string
}

// Serve starts ringward serve on a free port, with a new data directory unless
// the flags name an external etcd.
func Serve(t testing.TB, flags ...string) *Coordinator {
	t.Helper()
	c := &Coordinator{flags: flags}
	if !strings.Contains(strings.Join(flags, " "), "--etcd") {
		c.DataDir = t.TempDir()
	}
	c.start(t, addrtest.Loopback())
	return c
}

// Restart kills the coordinator if it runs, and starts it again at the same address.
func (c *Coordinator) Restart() {
	c.t.Helper()
	c.Kill()
	_, listen, _ := strings.Cut(c.URL, "://")
	c.start(c.t, listen)
}

func (c *Coordinator) start(t testing.TB, listen string) {
	t.Helper()
	args := append([]string{"serve", "--listen", listen}, c.flags...)
	if c.DataDir != "" {
		args = append(args, "--data-dir", c.DataDir)
	}
	c.Process = Spawn(t, Ringward(t), args...)
	c.URL = c.Expect(`serving.*?(https?://[0-9.]+:[0-9]+)\D`)[1]
}
