//go:build unix

package chaos_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// A node of these two is an agent, with the application as its child.
const (
	pythonWorker = "../../examples/python-worker/worker.py"
	nodeStore    = "../../examples/node-store/store.js"
)

func hasAgent(program string) bool { return program == pythonWorker || program == nodeStore }

func (f *fleet) spawnAgent(id, server, listen string) *processtest.Process {
	args := []string{"agent", name, "--server", server, "--id", id, "--listen", listen, "--await-join", "--app", "http://" + addrtest.Free(f.t)}
	if f.program == pythonWorker {
		args = append(args, "--", python(), pythonWorker, f.queue())
	} else {
		args = append(args, "--dir", f.disk(id), "--", "node", nodeStore, f.disk(id)+".log")
	}
	return processtest.Spawn(f.t, processtest.Ringward(f.t), args...)
}

func (f *fleet) queue() string { return filepath.Join(f.dir, "jobs.db") }

// python is the interpreter itself. A version manager's wrapper takes longer to start than it does.
var python = sync.OnceValue(func() string {
	path, _ := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	return string(path)
})

func needProgram(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not installed", program)
	}
}

var (
	startedApplication = regexp.MustCompile(`started the application.* pid=(\d+)`)
	servingAgain       = regexp.MustCompile(`(?s)msg=serving.*msg=serving`)
)

// application returns the process id of a node's application, once the node serves with it.
func (f *fleet) application(id string) (pid int, since int) {
	f.t.Helper()
	require.Eventually(f.t, func() bool {
		output := f.nodes[id].Output()
		starts := startedApplication.FindAllStringSubmatchIndex(output, -1)
		last := starts[len(starts)-1]
		pid, _ = strconv.Atoi(output[last[2]:last[3]])
		since = last[1]
		return strings.Contains(output[since:], "msg=serving") && isRunning(pid)
	}, ringtest.Patience, 10*time.Millisecond)
	return pid, since
}

// isRunning is false for a zombie.
func isRunning(pid int) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	state = bytes.TrimSpace(state)
	return len(state) > 0 && state[0] != 'Z'
}

// strikeApplication signals a node's application, and waits until its agent serves with another.
func (s *storm) strikeApplication(id string, signal syscall.Signal) {
	pid, since := s.application(id)
	_ = syscall.Kill(pid, signal) // on a busy machine its agent may just have killed it
	require.Eventually(s.t, func() bool { return servingAgain.MatchString(s.nodes[id].Output()[since:]) }, ringtest.Patience, 10*time.Millisecond)
	require.False(s.t, isRunning(pid))
}

// agentFaults strike an application and its agent separately. With -changes, all that
// the Go examples meet are added.
func agentFaults() map[string]fault {
	faults := map[string]fault{
		"kill an application":           func(s *storm) { s.strikeApplication(s.anyNode(), syscall.SIGKILL) },
		"pause an application for good": func(s *storm) { s.strikeApplication(s.bystander(), syscall.SIGSTOP) },
		"kill a node":                   transientFaults["kill a node"],
		"pause a node until it is down": transientFaults["pause a node until it is down"],
	}
	if *changes > 0 {
		maps.Copy(faults, transientFaults)
		maps.Copy(faults, permanentFaults)
		faults["pause an application"] = func(s *storm) {
			pid, _ := s.application(s.anyNode())
			_ = syscall.Kill(pid, syscall.SIGSTOP)
			time.Sleep(time.Duration(s.random.Int64N(int64(stormTTL / 2))))
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	}
	return faults
}

func TestTheNodeStoreLosesNoWriteUnderFaults(t *testing.T) {
	needProgram(t, "node")
	t.Parallel()
	f := newStormFleet(t, nodeStore, change.Settings{Replicas: 3, Partitions: 16})
	w := f.traffic(f.client, "", 0)
	f.runStorm(func() { f.awaitWrites(w) }, agentFaults())
	f.audit(w)
}

func TestThePythonWorkerDoesEveryJobUnderFaults(t *testing.T) {
	needProgram(t, "python3")
	t.Parallel()
	f := newStormFleet(t, pythonWorker, change.Settings{Handoff: ring.Exclusive, Partitions: 16})
	p := f.startProducers()
	f.runStorm(p.awaitMore, agentFaults())
	p.stop()

	var jobs []job
	require.Eventually(t, func() bool {
		jobs = f.readQueue()
		return len(jobs) > 0 && !slices.ContainsFunc(jobs, func(j job) bool { return j.Fence == "" })
	}, ringtest.Patience, 100*time.Millisecond)
	queued, lastFence, handovers := map[string]int{}, map[int]string{}, 0
	for _, j := range jobs {
		queued[j.Body]++
		require.Equal(t, 1, queued[j.Body], "job %s was queued twice", j.Body)
		partition, _ := f.client.Ring().PartitionOf(keyOfJob(j.Body))
		require.Equal(t, partition, j.Partition)
		require.GreaterOrEqual(t, j.Fence, lastFence[partition], "an earlier owner did job %s", j.Body)
		if lastFence[partition] != "" && j.Fence != lastFence[partition] {
			handovers++
		}
		lastFence[partition] = j.Fence
	}
	for _, body := range p.acknowledged {
		require.Contains(t, queued, body)
	}
	require.Positive(t, handovers)
	t.Logf("%d jobs acknowledged and %d done, with %d changes of owner among them", len(p.acknowledged), len(jobs), handovers)
}

// The application is gone before the ring can give its partitions to another.
func TestAnApplicationDoesNotOutlastItsAgentsLease(t *testing.T) {
	needProgram(t, "python3")
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, pythonWorker, stormTTL, change.Settings{Handoff: ring.Exclusive, Partitions: 4})
			f.run(change.Batch{Join: f.startNew(1)})
			p := f.startProducers()
			p.awaitMore()
			p.stop()
			pid, _ := f.application("n1")
			f.nodes["n1"].Signal(signal)
			f.untilDown("n1")
			require.False(t, isRunning(pid))
		})
	}
}

// producers queue jobs through any agent, and never send one twice.
type producers struct {
	t            testing.TB
	stop         func()
	mu           sync.Mutex
	acknowledged []string
}

func keyOfJob(body string) string { return body[len(body)-1:] }

func (f *fleet) startProducers() *producers {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	p := &producers{t: f.t, stop: func() { cancel(); running.Wait() }}
	f.t.Cleanup(p.stop)
	client := lineartest.KeepAlive(f.t)
	client.Timeout = stormTTL
	var serial atomic.Int64
	for range 4 {
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				nodes := f.client.Ring().Nodes()
				body := strconv.FormatInt(serial.Add(1), 10)
				url := fmt.Sprintf("http://%s/key/%s/jobs", nodes[rand.N(len(nodes))].Addr, keyOfJob(body))
				reply, err := client.Post(url, "text/plain", strings.NewReader(body))
				if err != nil {
					continue
				}
				_, _ = io.Copy(io.Discard, reply.Body)
				reply.Body.Close()
				if reply.StatusCode == http.StatusNoContent {
					p.mu.Lock()
					p.acknowledged = append(p.acknowledged, body)
					p.mu.Unlock()
				}
			}
		})
	}
	return p
}

func (p *producers) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.acknowledged)
}

func (p *producers) awaitMore() {
	want := p.count() + 20
	require.Eventually(p.t, func() bool { return p.count() >= want }, ringtest.Patience, 5*time.Millisecond)
}

// job is a row of the queue. Fence is empty until it is done.
type job struct {
	Body      string
	Partition int
	Fence     string
}

// readQueue returns the jobs in order, or none if it cannot read them now.
func (f *fleet) readQueue() (jobs []job) {
	const script = `import json, sqlite3, sys
rows = sqlite3.connect(sys.argv[1]).execute("SELECT body, part, done_under FROM jobs ORDER BY id")
print(json.dumps([dict(body=body.decode(), partition=part, fence=fence) for body, part, fence in rows]))`
	printed, _ := exec.Command(python(), "-c", script, f.queue()).Output()
	_ = json.Unmarshal(printed, &jobs)
	return jobs
}
