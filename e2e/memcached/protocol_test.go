package memcached_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/sidecar/memcached"
)

// randomScript is a pipeline of all the commands whose replies have no cas value.
func randomScript(random *rand.Rand) string {
	key := func() string { return fmt.Sprint("k", random.IntN(200)) }
	// None gets shorter by an incr or decr, after which memcached sometimes pads it and sometimes does not.
	values := []string{"55", "4499", "xEND\r\nEND\r\n", "x\x00\xff\r\nget k1"}
	var script strings.Builder
	for range 600 {
		ending := []string{"\r\n", "\r\n", "\r\n", " noreply\r\n"}[random.IntN(4)]
		verb := []string{"set", "add", "replace", "append", "prepend", "incr", "decr", "touch", "delete", "get", "get"}[random.IntN(11)]
		switch verb {
		case "get":
			script.WriteString("get")
			for range []int{1, 3, 3, 5, 300}[random.IntN(5)] {
				script.WriteString(" " + key())
			}
			script.WriteString("\r\n")
		case "delete":
			script.WriteString("delete " + key() + ending)
		case "incr", "decr":
			script.WriteString(verb + " " + key() + " 1" + ending)
		case "touch":
			fmt.Fprintf(&script, "%s %s 1000%s", verb, key(), ending)
		default:
			value := values[random.IntN(len(values))]
			fmt.Fprintf(&script, "%s %s %d 0 %d%s%s\r\n", verb, key(), random.IntN(1<<16), len(value), ending, value)
		}
	}
	return script.String()
}

func TestTheProxyAnswersAsOneServerDoesInEveryPhase(t *testing.T) {
	f := newFleet(t, "a", "b")
	p := f.startProxy()
	alone := fleettest.StartMemcached(t, addrtest.Free(t)).Addr
	f.relays["a"].stopSweeps()
	join := f.run(f.joining("c"))
	random := rand.New(rand.NewPCG(1, 2))
	for epoch := join.announce - 1; epoch <= join.stable; epoch++ {
		p.letOn(epoch)
		f.awaitEpoch(epoch, "a")
		script := randomScript(random)
		require.Equal(t, ask(t, alone, script), ask(t, p.addr, script), "epoch %d", epoch)
	}
}

func TestBadRequestsHarmNoOtherConnection(t *testing.T) {
	f := newFleet(t, "a")
	p := f.startProxy(func(c *memcached.Config) { c.ClientTimeout = 300 * time.Millisecond })
	patient := f.startProxy()
	set := func(key string, size int) string {
		return fmt.Sprintf("set %s 0 0 %d\r\n%s\r\n", key, size, strings.Repeat("x", size))
	}
	p.set("kept", "bystander")

	assert.Equal(t, "CLIENT_ERROR timed out waiting for the rest of the request\r\n", converse(t, p.addr, "set k 0 0 5\r\nab"))
	assert.Equal(t, "CLIENT_ERROR bad command line format\r\n", converse(t, p.addr, "set a b 0 0 16\r\ndelete bystander\r\n"))
	assert.Equal(t, "CLIENT_ERROR line is longer than 1 MiB\r\n", converse(t, patient.addr, strings.Repeat("x", 2<<20)))
	for _, size := range []int{2 << 20, 33 << 20} { // too large for the server, and for the proxy
		assert.Equal(t, "STORED\r\nSERVER_ERROR object too large for cache\r\nEND\r\n", ask(t, patient.addr, set("k", 1)+set("k", size)+"get k\r\n"))
	}

	// A client that never reads is cut off, which makes its writes fail.
	require.Equal(t, "STORED\r\n", ask(t, patient.addr, set("large", 500_000)))
	deaf, err := net.Dial("tcp", p.addr)
	require.NoError(t, err)
	defer deaf.Close()
	ringtest.Eventually(t, "the proxy hangs up", func() bool {
		require.Equal(t, "kept", p.get("bystander"))
		_, err := io.WriteString(deaf, "get large\r\n")
		return err != nil
	})
}

func TestARingWithLeasesIsRefused(t *testing.T) {
	t.Parallel()
	coordinator := ringtest.Start(t)
	ringtest.Create(t, coordinator.Admin, ringName, change.Settings{})
	_, err := memcached.Dial(ringtest.Context(t), memcached.Config{Client: client.Config{Endpoints: []string{coordinator.URL}, Ring: ringName}})
	assert.ErrorContains(t, err, "--handoff timed")
}
