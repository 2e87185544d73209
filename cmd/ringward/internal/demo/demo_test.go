//go:build unix

package demo_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestMain(m *testing.M) { processtest.Main(m) }

// run is ringward demo in a process group and a directory of its own, which is
// also where it makes temporary files.
type run struct {
	*exec.Cmd
	t       *testing.T
	out     io.ReadCloser
	lines   *bufio.Scanner
	printed string
	stderr  strings.Builder
}

func start(t *testing.T, flags ...string) *run {
	r := &run{t: t, Cmd: exec.Command(processtest.Ringward(t), append([]string{"demo"}, flags...)...)}
	r.Dir = t.TempDir()
	r.Stderr = &r.stderr
	r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.Env = append(os.Environ(), "TMPDIR="+r.Dir)
	var err error
	r.out, err = r.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, r.Start())
	r.lines = bufio.NewScanner(r.out)
	t.Cleanup(func() {
		if r.ProcessState == nil {
			_ = r.Process.Kill()
			_ = r.Wait()
		}
		if t.Failed() {
			t.Log(r.printed, r.stderr.String())
		}
	})
	return r
}

// readUntil finds the next line that has some text, and returns what follows that text.
func (r *run) readUntil(text string) string {
	r.t.Helper()
	for r.lines.Scan() {
		r.printed += r.lines.Text() + "\n"
		if _, rest, found := strings.Cut(r.lines.Text(), text); found {
			return rest
		}
	}
	require.FailNow(r.t, "the demo never said "+text)
	return ""
}

func (r *run) dial() *client.Client {
	return ringtest.Dial(r.t, client.Config{Endpoints: []string{r.readUntil("Console: ")}, Ring: "demo"})
}

// ctrlC signals the whole group, as a terminal does.
func (r *run) ctrlC() { require.NoError(r.t, syscall.Kill(-r.Process.Pid, syscall.SIGINT)) }

// requireCleanExit requires an exit status, and that no process or file is left.
func (r *run) requireCleanExit(status int) {
	r.t.Helper()
	rest, _ := io.ReadAll(r.out)
	r.printed += string(rest)
	_ = r.Wait()
	require.Equal(r.t, status, r.ProcessState.ExitCode())
	require.ErrorIs(r.t, syscall.Kill(-r.Process.Pid, 0), syscall.ESRCH)
	left, err := os.ReadDir(r.Dir)
	require.NoError(r.t, err)
	require.Empty(r.t, left)
}

func get(url string) (int, error) {
	reply, err := http.Get(url)
	if err != nil {
		return 0, err
	}
	return reply.StatusCode, reply.Body.Close()
}

func TestTheDemoLosesNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.requireCleanExit(0)
	for _, text := range []string{"announce", "transfer", "cutover", "n4   0% joining", `n2 +\d+% down`, "; 0 requests failed", "\n  0 writes lost, 0 stale reads"} {
		require.Regexp(t, text, r.printed)
	}
	require.Regexp(t, `^[ -~\n]*$`, r.printed, "a pipe gets plain text")
	require.Empty(t, r.stderr.String())
}

func TestStayServesUntilCtrlC(t *testing.T) {
	t.Parallel()
	r := start(t, "--stay")
	r.readUntil("Still running")
	console := r.readUntil("Console: ")
	unwrittenKey := "http://" + r.readUntil("curl http://")
	for url, want := range map[string]int{console: http.StatusOK, unwrittenKey: http.StatusNotFound} {
		status, err := get(url)
		require.NoError(t, err)
		require.Equal(t, want, status)
	}
	r.ctrlC()
	r.requireCleanExit(0)
}

func TestALostWriteFailsTheDemo(t *testing.T) {
	t.Parallel()
	r := start(t)
	store, err := kv.NewClient(r.dial())
	require.NoError(t, err)
	// Deleting the hot keys behind the back of the workload looks like lost writes.
	deleted := make(chan struct{})
	go func() {
		defer close(deleted)
		for i := 0; t.Context().Err() == nil; i++ {
			_ = store.Delete(t.Context(), "key-"+strconv.Itoa(i%5))
			time.Sleep(time.Millisecond)
		}
	}()
	t.Cleanup(func() {
		<-deleted
		_ = store.Close()
	})
	r.requireCleanExit(1)
	require.Contains(t, r.stderr.String(), "had nothing after its write")
}

func TestAnEarlyEndCleansUp(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*run){
		"Ctrl-C":          (*run).ctrlC,
		"closed terminal": func(r *run) { _ = syscall.Kill(-r.Process.Pid, syscall.SIGHUP) },
		"closed pipe":     func(r *run) { _ = r.out.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.readUntil("epoch")
			end(r)
			r.requireCleanExit(1)
		})
	}
}

func TestNodesDoNotOutliveAKilledDemo(t *testing.T) {
	t.Parallel()
	r := start(t)
	members := ringtest.Until(t, r.dial(), "three nodes", func(r *ring.Ring) bool { return r.NumNodes() >= 3 })
	require.NoError(t, r.Process.Kill())
	for _, n := range members.Nodes() {
		require.Eventually(t, func() bool {
			_, err := get("http://" + n.Addr)
			return err != nil
		}, ringtest.Patience, 10*time.Millisecond)
	}
}
