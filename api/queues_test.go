package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/api"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// withQueues is a real coordinator whose queues a test can fill and watch.
type withQueues struct {
	curl
	coordinator *coordinator.Coordinator
}

func serveWithQueues(t *testing.T, config workqueue.Config) withQueues {
	t.Parallel()
	store, err := ringstore.Open(ringtest.Context(t), ringstore.Config{DataDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	started := coordinator.Start(store, coordinator.Config{Queues: config})
	t.Cleanup(started.Close)
	s := httptest.NewServer(api.New(started, api.Config{BodyTimeout: time.Hour}))
	t.Cleanup(s.Close)
	return withQueues{curl{Server: &ringtest.Server{URL: s.URL, Admin: ringtest.Admin(t, s.URL)}, t: t}, started}
}

// occupyLarge takes the one turn for large work.
func (c withQueues) occupyLarge() (release func()) {
	turn, err := c.coordinator.Limiter().Enter(c.t.Context(), workqueue.Job{Large: true, NeverRefused: true})
	require.NoError(c.t, err)
	c.t.Cleanup(turn.Release)
	return turn.Release
}

func (c withQueues) awaitQueue(queue string, holds func(workqueue.Usage) bool) {
	c.t.Helper()
	require.Eventually(c.t, func() bool { return holds(c.coordinator.Limiter().Queues()[queue].Usage()) }, ringtest.Patience, time.Millisecond)
}

// sendStart sends the beginning of a request, and reads nothing.
func (c withQueues) sendStart(line, rest string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.URL, "http://"))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\n%s", line, rest)
	require.NoError(c.t, err)
	return conn
}

func TestCostlyRequestsGet429WhileOthersAreServed(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: 20 * time.Millisecond})
	ringtest.Create(t, c.Admin, "r", change.Settings{Handoff: ring.Timed, Partitions: 1 << 17}, "a")
	release := c.occupyLarge()
	for _, call := range []string{
		"GET r/diff?from=1", "GET r/lookup?key=k&epoch=1", "GET r/tenures?key=k", "GET r/ranges?epoch=1", "GET r/snapshot?epoch=1",
		"GET r/epochs/1", "GET r/overview?epoch=1", "GET r/epochs?node=a", "GET r/load", "DELETE r/nodes/a?dry_run=true",
	} {
		method, path, _ := strings.Cut(call, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, c.URL+"/v1/rings/"+path, nil)
		require.NoError(t, err)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		assert.Equal(t, http.StatusTooManyRequests, reply.StatusCode, call)
		assert.Equal(t, "1", reply.Header.Get("Retry-After"), call)
	}
	c.refuses(429, "POST r/changes", `{"leave":[`+strings.Repeat(`"",`, 100_000)+`""]}`, "busy")
	for _, call := range []string{"GET r", "GET r/changes", "GET r/lookup?key=k", "GET r/epochs"} {
		c.must(200, call, "")
	}
	assert.Contains(t, string(c.must(200, "GET /metrics", "")), `ringward_work_refused_total{queue="large"} 11`)
	ringtest.Run(t, c.Admin, "r", change.Batch{Settings: &change.Tuning{Overlap: new(ring.Duration(0))}})
	ringtest.Run(t, c.Admin, "r", ringtest.Join("b")) // the leader places it without waiting

	var asking errgroup.Group
	asking.Go(func() error { _, err := c.Admin.Diff(ringtest.Context(t), "r", 1, 2); return err })
	c.awaitQueue("large", func(u workqueue.Usage) bool { return u.Refused > 11 })
	release()
	require.NoError(t, asking.Wait(), "the client asks again")
}

func TestEqualRequestsWaitAsOneAndLeaveWithTheirCallers(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: time.Hour})
	ringtest.Create(t, c.Admin, "r", ringtest.Timed(0), "a")
	c.occupyLarge()
	var callers []net.Conn
	for i := range 32 {
		callers = append(callers, c.sendStart(fmt.Sprint("GET /v1/rings/r/diff?from=", 1+i/31), "\r\n"))
	}
	c.awaitQueue("large", func(u workqueue.Usage) bool { return u.Waiting == 2 })
	for _, conn := range callers {
		require.NoError(t, conn.Close())
	}
	c.awaitQueue("large", func(u workqueue.Usage) bool { return u.Waiting == 0 })
}

func TestASlowReaderIsDroppedOnceItKeepsAnotherWaiting(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: time.Hour, MaxBlocking: 100 * time.Millisecond})
	settings := ringtest.Timed(0)
	settings.Placement, settings.VNodes, settings.Replicas = ring.Tokens, 4096, 2
	var ids []string
	for i := range 80 {
		ids = append(ids, fmt.Sprintf("%050d", i))
	}
	ringtest.Create(t, c.Admin, "r", settings, ids...)
	slow := c.sendStart("GET /v1/rings/r/ranges", "\r\n")
	c.awaitQueue("large", func(u workqueue.Usage) bool { return u.HeldBytes > 64<<20 })
	c.must(200, "GET r/epochs/1", "")
	half, err := io.ReadAll(slow)
	require.NoError(t, err)
	assert.False(t, strings.HasSuffix(string(half), "\r\n0\r\n\r\n"), "half a reply must not end like a whole one")
}

func TestSlowSendersAreDroppedAndRenewalsNeverWaitForThem(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: time.Hour, MaxBlocking: 100 * time.Millisecond})
	ringtest.Create(t, c.Admin, "r", change.Settings{})
	for range 2 {
		c.sendStart("POST /v1/rings/r/changes", fmt.Sprintf("Content-Length: %d\r\n\r\n%20000s", 8<<20, ""))
	}
	c.awaitQueue("bodies", func(u workqueue.Usage) bool { return u.HeldBytes == 48<<20 })
	c.occupyLarge()
	held, err := c.Admin.Grant(t.Context(), "r", "a", lease.Claim{Storage: "a"}, 0)
	require.NoError(t, err)
	c.must(200, "PUT r/nodes/a/lease/"+held.ID, "{}")
	c.refuses(413, "PUT r/nodes/a/lease/"+held.ID, fmt.Sprintf("%20000s", "{}"), "16 KiB")

	c.sendStart("POST /v1/rings/r/changes", fmt.Sprintf("Content-Length: %d\r\n\r\n%20000s", 7<<20, ""))
	c.awaitQueue("bodies", func(u workqueue.Usage) bool { return u.Waiting == 0 && u.HeldBytes%(24<<20) == 21<<20 })
}

func TestAStatusReadWaitsForNoPlacement(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{})
	ringtest.Create(t, c.Admin, "r", change.Settings{Partitions: 1 << 17, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Hour))}})
	leases := map[string]string{}
	for _, id := range []string{"a", "b"} {
		held, err := c.Admin.Grant(t.Context(), "r", id, lease.Claim{Storage: id}, 0)
		require.NoError(t, err)
		leases[id] = held.ID
	}
	ringtest.Run(t, c.Admin, "r", ringtest.Join("a", "b"))
	c.must(204, "DELETE r/nodes/b/lease/"+leases["b"], "")
	c.must(200, "PUT r", `{"lease_ttl":"1s"}`) // a new leader waits this long before it takes a node for down
	require.Eventually(t, func() bool { return !c.ring().Nodes[1].Up }, ringtest.Patience, 10*time.Millisecond)

	release := c.occupyLarge()
	status, err := c.Admin.Submit(t.Context(), "r", change.Batch{Layout: []change.Assignment{{Span: ring.Everything, Owners: []string{"a"}}}}, 0)
	require.NoError(t, err)
	assert.Contains(t, status.WaitingOn[0].Why, "working out")
	release()
	require.Eventually(t, func() bool {
		status, err = c.Admin.Change(t.Context(), "r", status.ID, 0)
		return err == nil && status.WaitingOn[0].Node == "b"
	}, ringtest.Patience, 10*time.Millisecond)
}

func TestARingAboveTheLimitOfSizeIsRefusedAndChangesNothing(t *testing.T) {
	c := serve(t)
	c.refuses(422, "PUT r", `{"partitions":1048576,"replicas":2}`, "ranges times replicas", "1048576")
	c.must(201, "PUT r", `{"partitions":1048576}`)
	c.refuses(422, "PUT r", `{"replicas":2,"lease_ttl":"1m"}`, "ranges times replicas")
	assert.Equal(t, ring.Defaults().LeaseTTL, c.ring().LeaseTTL)
}

func TestADroppedSenderIsToldWhy(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: time.Hour, MaxBlocking: 100 * time.Millisecond})
	replies := make(chan string, 3)
	for range 3 { // there is room for two
		conn := c.sendStart("POST /v1/rings/r/changes", fmt.Sprintf("Content-Length: %d\r\n\r\n%20000s", 8<<20, ""))
		go func() {
			reply, _ := io.ReadAll(conn)
			replies <- string(reply)
		}()
	}
	reply := <-replies
	assert.Contains(t, reply, "408 Request Timeout")
	assert.Contains(t, reply, "kept other requests waiting")
}

func TestAChunkedBodyHoldsOnlyItsSizeOnceItHasArrived(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: time.Hour})
	ringtest.Create(t, c.Admin, "r", ringtest.Timed(0), "a")
	c.occupyLarge()
	body := fmt.Sprintf("%20000s", `{"keys":["k"]}`)
	c.sendStart("POST /v1/rings/r/lookup?epoch=1", fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body))
	c.awaitQueue("large", func(u workqueue.Usage) bool { return u.Waiting == 1 })
	assert.EqualValues(t, 3*len(body), c.coordinator.Limiter().Queues()["bodies"].Usage().HeldBytes)
}

func TestAReadThatWaitedNeverMixesTwoRingsOfOneName(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: time.Hour})
	ringtest.Create(t, c.Admin, "r", ringtest.Timed(0), "old")
	ringtest.Run(t, c.Admin, "r", ringtest.Join("older"))
	release := c.occupyLarge()
	var callers []net.Conn
	for _, path := range []string{"diff?from=2", "tenures?key=k", "epochs?node=old"} {
		callers = append(callers, c.sendStart("GET /v1/rings/r/"+path, "Connection: close\r\n\r\n"))
	}
	c.awaitQueue("large", func(u workqueue.Usage) bool { return u.Waiting == len(callers) })
	c.must(204, "DELETE r?force=true", "")
	ringtest.Create(t, c.Admin, "r", ringtest.Timed(0), "new")
	release()
	for _, conn := range callers {
		reply, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Contains(t, string(reply), "ring r was deleted")
	}
}

// A queue that refuses at once must refuse none of the calls that a node makes.
func TestAFleetThatStartsAtOnceIsNeverToldToComeBack(t *testing.T) {
	c := serveWithQueues(t, workqueue.Config{MaxWait: time.Nanosecond})
	ringtest.Create(t, c.Admin, "r", change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Hour))}})
	send := func(call, body string) []byte {
		status, _, reply := c.raw(call, body)
		assert.Less(t, status, 300, "%s: %s", call, reply)
		return reply
	}
	var fleet sync.WaitGroup
	for _, id := range ringtest.IDs(100) {
		fleet.Go(func() {
			var held wire.Lease
			var join change.Status
			assert.NoError(t, json.Unmarshal(send("POST r/nodes/"+id+"/lease", `{"stateless":true}`), &held))
			assert.NoError(t, json.Unmarshal(send("PUT r/nodes/"+id, `{"addr":"node.test:80"}`), &join))
			send(fmt.Sprint("GET r/changes/", join.ID), "")
			send("PUT r/nodes/"+id+"/lease/"+held.ID, "")
		})
	}
	fleet.Wait()
	for name, queue := range c.coordinator.Limiter().Queues() {
		assert.Zero(t, queue.Usage().Refused, name)
	}
}
