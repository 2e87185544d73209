// Package httpspeed measures ringward proxy beside httputil.ReverseProxy and nginx,
// each in a process of its own. It needs Linux, and has no tests.
package httpspeed

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const (
	connections     = 32
	requestsPerTurn = 4000
	replyBytes      = 1024
)

const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
    upstream web { hash $http_x_key consistent; server %s; keepalive 64; }
    server {
        listen %s;
        location / {
            proxy_pass http://web;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header X-Forwarded-For $remote_addr;
        }
    }
}
`

func TestMain(m *testing.M) { processtest.Main(m) }

type contender struct {
	name, addr string
	process    *processtest.Process
	elapsed    time.Duration
	cpu        time.Duration
}

// BenchmarkProxies gives the proxies short turns, so that a busy machine slows all alike.
// One iteration is a turn for each.
func BenchmarkProxies(b *testing.B) {
	contenders := start(b)
	for b.Loop() {
		for _, c := range contenders {
			cpuBefore, began := cpuTime(b, c.process), time.Now()
			require.NoError(b, turn(c.addr), c.name)
			c.elapsed += time.Since(began)
			c.cpu += cpuTime(b, c.process) - cpuBefore
		}
	}
	requests := float64(b.N * requestsPerTurn)
	for _, c := range contenders {
		b.ReportMetric(requests/c.elapsed.Seconds(), c.name+"-req/s")
		b.ReportMetric(float64(c.cpu.Microseconds())/requests, c.name+"-cpu-µs/req")
	}
}

func start(b *testing.B) []*contender {
	body := make([]byte, replyBytes)
	var backends []string
	var batch change.Batch
	for _, id := range ringtest.IDs(3) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
		b.Cleanup(server.Close)
		addr := server.Listener.Addr().String()
		backends = append(backends, addr)
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: addr}})
	}
	coordinator := ringtest.Start(b)
	ringtest.Create(b, coordinator.Admin, "web", ringtest.Timed(0))
	ringtest.Run(b, coordinator.Admin, "web", batch)

	ours := &contender{name: "ringward", addr: addrtest.Free(b)}
	ours.process = processtest.Spawn(b, processtest.Ringward(b), "proxy", "web", "--listen", ours.addr, "--key", "header:X-Key", "--server", coordinator.URL)

	bare := &contender{name: "bare", addr: addrtest.Free(b)}
	program := processtest.Build(b, "github.com/ringward/ringward/e2e/httpspeed/testdata/bare")
	bare.process = processtest.Spawn(b, program, append([]string{bare.addr}, backends...)...)

	nginx := &contender{name: "nginx", addr: addrtest.Free(b)}
	dir := b.TempDir()
	config := filepath.Join(dir, "nginx.conf")
	require.NoError(b, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, strings.Join(backends, "; server "), nginx.addr), 0o600))
	nginx.process = processtest.Spawn(b, fleettest.Program(b, "nginx"), "-p", dir, "-c", config, "-e", "stderr")

	contenders := []*contender{ours, bare, nginx}
	for _, c := range contenders {
		require.Eventually(b, func() bool { return ask(c.addr, 0, 1) == nil }, ringtest.Patience, 50*time.Millisecond, c.name)
	}
	return contenders
}

func turn(addr string) error {
	const each = requestsPerTurn / connections
	var clients errgroup.Group
	for i := range connections {
		clients.Go(func() error { return ask(addr, i*each, each) })
	}
	return clients.Wait()
}

// ask sends requests for keys that follow each other, over one connection.
func ask(addr string, firstKey, count int) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	replies := bufio.NewReader(conn)
	for i := range count {
		if _, err := fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: web\r\nX-Key: %d\r\n\r\n", firstKey+i); err != nil {
			return err
		}
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		n, _ := io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
		if reply.StatusCode != http.StatusOK || n != replyBytes {
			return fmt.Errorf("status %d with %d bytes", reply.StatusCode, n)
		}
	}
	return nil
}

// cpuTime adds up the user and system time in /proc/PID/stat, which counts in hundredths of a second.
func cpuTime(b *testing.B, p *processtest.Process) (total time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	require.NoError(b, err)
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, err := strconv.Atoi(field)
		require.NoError(b, err)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}
