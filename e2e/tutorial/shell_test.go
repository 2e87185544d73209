//go:build unix

package tutorial_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// longestBlock ends a block of commands that hangs. It leaves room for a build with an empty cache.
const longestBlock = 5 * time.Minute

// shell is one bash process, so that variables and background jobs last from one
// block of commands to the next. It exits when a command fails.
type shell struct {
	t     *testing.T
	cmd   *exec.Cmd
	input io.Writer
	// ends gives a line each time that a block has ended.
	ends *bufio.Scanner
	// outputFile holds what the latest block printed.
	outputFile string
}

// startShell starts bash in dir. It and all that it starts are killed when the test ends.
func startShell(t *testing.T, dir string, env ...string) *shell {
	for _, program := range []string{"bash", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("the tutorial needs %s: %v", program, err)
		}
	}
	scratch := t.TempDir()
	outputFile := filepath.Join(scratch, "output")
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "RINGWARD_") })

	cmd := exec.Command("bash", "-e", "-o", "pipefail")
	cmd.Dir = dir
	cmd.Env = slices.Concat(inherited, env, []string{"TMPDIR=" + scratch, "OUTPUT_FILE=" + outputFile, "no_proxy=*"})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	ends, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	s := &shell{t: t, cmd: cmd, input: input, ends: bufio.NewScanner(ends), outputFile: outputFile}
	t.Cleanup(func() {
		s.killAll()
		_ = cmd.Wait()
	})
	return s
}

// run runs a block of commands, and returns its standard output and standard error.
func (s *shell) run(commands string) string {
	s.t.Helper()
	watchdog := time.AfterFunc(longestBlock, s.killAll)
	defer watchdog.Stop()

	_, err := fmt.Fprintf(s.input, "{\n%s} </dev/null >\"$OUTPUT_FILE\" 2>&1\necho ended\n", commands)
	require.NoError(s.t, err)
	ended := s.ends.Scan()
	printed, err := os.ReadFile(s.outputFile)
	require.NoError(s.t, err)
	require.True(s.t, ended, "%s\nfailed or hung, and printed:\n%s", commands, printed)
	return string(printed)
}

// killAll kills the shell's process group, which holds its background jobs too.
func (s *shell) killAll() { _ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL) }
