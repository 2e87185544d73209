package memcached_test

import (
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

var speed = flag.Duration("speed", 0, "measure the proxy beside twemproxy, for this long in each case")

// TestSpeed sends nine gets to each set, of 100-byte values, to the same four servers.
func TestSpeed(t *testing.T) {
	if *speed == 0 {
		t.Skip("a benchmark: give -speed 3s -v")
	}
	servers := startServers(t, 4)
	coordinator := ringtest.Start(t)
	importTwemproxy(t, coordinator.URL, servers)
	twemproxy := startTwemproxy(t, servers)
	ours, ourAddr := spawnProxy(t, coordinator.URL)
	filler := dialCache(t, ourAddr)
	for i := range benchKeys {
		filler.set(benchValue, benchKey(i))
	}
	for _, load := range []struct{ clients, depth int }{{1, 1}, {50, 1}, {8, 16}, {8, 100}} {
		theirRate, theirCPU := measure(t, twemproxy.Addr, twemproxy.PID, load.clients, load.depth)
		ourRate, ourCPU := measure(t, ourAddr, ours.PID(), load.clients, load.depth)
		t.Logf("%2d clients, pipelines of %3d: twemproxy %7.0f/s at %v of CPU each; ringward %7.0f/s at %v; %.2fx",
			load.clients, load.depth, theirRate, theirCPU, ourRate, ourCPU, ourRate/theirRate)
	}
}

const benchKeys = 1000

var benchValue = strings.Repeat("v", 100)

func benchKey(i int) string { return fmt.Sprintf("user:%08d", i%benchKeys) }

// measure returns requests a second, and the proxy's CPU time for each.
func measure(t *testing.T, addr string, pid, clients, depth int) (rate float64, cpu time.Duration) {
	var requests atomic.Int64
	var running sync.WaitGroup
	began, cpuBefore := time.Now(), cpuTime(t, pid)
	for number := range clients {
		running.Go(func() { requests.Add(sendPipelines(t, addr, number*depth, depth, began.Add(*speed))) })
	}
	running.Wait()
	require.Positive(t, requests.Load())
	return float64(requests.Load()) / time.Since(began).Seconds(), (cpuTime(t, pid) - cpuBefore) / time.Duration(requests.Load())
}

func sendPipelines(t *testing.T, addr string, firstKey, depth int, until time.Time) (requests int64) {
	conn, err := net.Dial("tcp", addr)
	if !assert.NoError(t, err) {
		return 0
	}
	defer conn.Close()
	var pipelines, replies [20][]byte
	for i := range len(pipelines) * depth {
		key, n := benchKey(firstKey+i), i/depth
		if i%10 == 9 {
			pipelines[n] = fmt.Appendf(pipelines[n], "set %s 0 0 100\r\n%s\r\n", key, benchValue)
			replies[n] = append(replies[n], "STORED\r\n"...)
		} else {
			pipelines[n] = fmt.Appendf(pipelines[n], "get %s\r\n", key)
			replies[n] = fmt.Appendf(replies[n], "VALUE %s 0 100\r\n%s\r\nEND\r\n", key, benchValue)
		}
	}
	_ = conn.SetDeadline(until.Add(ringtest.Patience))
	buffer := make([]byte, 200*depth)
	for n := 0; time.Now().Before(until); n = (n + 1) % len(pipelines) {
		reply := buffer[:len(replies[n])]
		if _, err = conn.Write(pipelines[n]); err == nil {
			_, err = io.ReadFull(conn, reply)
		}
		if err != nil || string(reply) != string(replies[n]) {
			t.Errorf("%v: got %.200q", err, reply)
			break
		}
		requests += int64(depth)
	}
	return requests
}

// cpuTime is a process's user and system time, which Linux counts in hundredths of a second.
func cpuTime(t *testing.T, pid int) (sum time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(t, err)
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, err := strconv.Atoi(field)
		require.NoError(t, err)
		sum += time.Duration(ticks) * 10 * time.Millisecond
	}
	return sum
}
