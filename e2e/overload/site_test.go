// Package overload sends a real coordinator more costly requests than it can
// serve, and watches its memory and an exclusive ring beside them.
package overload

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var (
	full    = flag.Bool("full", false, "use rings of the largest size")
	program = flag.String("program", "", "the ringward `binary` to test, instead of one built from this tree")
)

func TestMain(m *testing.M) { etcdtest.Main(m) }

// killAbove spares the machine a coordinator that has no bound.
const killAbove = 2048

// site is a coordinator with an exclusive ring whose one node must never stop serving.
type site struct {
	t       *testing.T
	process *processtest.Process
	url     string
	admin   *admin.Client
	// mostMiB is what the peak must stay under.
	mostMiB int64
	// peak is the most MiB that the coordinator has had resident.
	peak     atomic.Int64
	releases atomic.Int32
}

func open(t *testing.T) *site { return openWith(t, "--data-dir="+t.TempDir()) }

func openExternal(t *testing.T) *site { return openWith(t, "--etcd="+etcdtest.Lone(t).URL) }

func openWith(t *testing.T, storeFlag string) *site {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("a process's peak memory is read from /proc")
	}
	binary := *program
	if binary == "" {
		binary = processtest.Ringward(t)
	}
	s := &site{t: t, mostMiB: 400}
	if *full {
		s.mostMiB = 1024
	}
	s.process = processtest.Spawn(t, binary, "serve", "--listen", addrtest.Loopback(), storeFlag)
	s.url = s.process.Expect(`serving url=(\S+) `)[1]
	s.admin = ringtest.Admin(t, s.url)

	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); t.Context().Err() == nil; <-tick {
			if s.peakMiB() > killAbove {
				s.process.Kill()
			}
		}
	})

	ringtest.Create(t, s.admin, "beside", change.Settings{Handoff: ring.Exclusive, Partitions: 16})
	acquired := make(chan struct{})
	serving := sync.OnceFunc(func() { close(acquired) })
	n, err := node.Start(ringtest.Context(t), node.Config{
		Endpoints: []string{s.url}, Ring: "beside", ID: "owner", Addr: "owner.test:80", Stateless: true, Logger: slog.New(slog.DiscardHandler),
		Acquire: func(context.Context, []node.Ownership) error { serving(); return nil },
		Release: func([]node.Ownership) { s.releases.Add(1) },
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Close() })
	select {
	case <-acquired:
	case <-time.After(ringtest.Patience):
		require.FailNow(t, "the node never began to serve")
	}
	return s
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (s *site) peakMiB() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.PID()))
	if match := highWaterMark.FindSubmatch(status); match != nil {
		kib, _ := strconv.ParseInt(string(match[1]), 10, 64)
		s.peak.Store(kib >> 10)
	}
	return s.peak.Load()
}

// resetPeak makes the peak start again from what is resident now.
func (s *site) resetPeak() {
	require.NoError(s.t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.process.PID()), []byte("5"), 0))
}

// request is a call, with its path relative to /v1/.
type request struct {
	method, path, body string
	// status is what it is answered once it has had its turn; 200 if zero.
	status int
	// endless is for a stream, which counts as served with its first event.
	endless bool
}

// tally counts how requests ended.
type tally struct{ served, refused, unfinished atomic.Int64 }

func (n *tally) String() string {
	return fmt.Sprintf("%d served, %d refused with 429, %d unfinished", n.served.Load(), n.refused.Load(), n.unfinished.Load())
}

// send reads a whole reply, unless ctx ends or the coordinator drops it.
func (s *site) send(ctx context.Context, t *testing.T, r request, count *tally) {
	req, err := http.NewRequestWithContext(ctx, r.method, s.url+"/v1/"+r.path, strings.NewReader(r.body))
	if !assert.NoError(t, err) {
		return
	}
	if processtest.HasRaceDetector() {
		// To inflate 64 replies would starve the node that runs in this process.
		req.Header.Set("Accept-Encoding", "identity")
	}
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		assert.Error(t, ctx.Err(), "%s: %v", r.path, err)
		count.unfinished.Add(1)
		return
	}
	defer reply.Body.Close()
	beginning, _ := io.ReadAll(io.LimitReader(reply.Body, 300))
	if r.endless {
		err = skipEvent(reply.Body)
	} else {
		_, err = io.Copy(io.Discard, reply.Body)
	}
	switch {
	case err != nil:
		count.unfinished.Add(1)
	case reply.StatusCode == http.StatusTooManyRequests:
		assert.NotEmpty(t, reply.Header.Get("Retry-After"))
		count.refused.Add(1)
	case assert.Equal(t, max(r.status, http.StatusOK), reply.StatusCode, "%s: %s", r.path, beginning):
		count.served.Add(1)
	}
}

// skipEvent reads up to the end of a line that has begun, however long it is.
func skipEvent(stream io.Reader) error {
	lines := bufio.NewReader(stream)
	for {
		_, err := lines.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// requireUnharmed checks the coordinator's memory, and that the exclusive ring has served throughout.
func (s *site) requireUnharmed(t *testing.T) {
	assert.Less(t, s.peakMiB(), s.mostMiB, "peak resident MiB")
	assert.Zero(t, s.releases.Swap(0), "the exclusive ring stopped serving")
}
