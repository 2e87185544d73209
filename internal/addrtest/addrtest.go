// Package addrtest gives tests loopback addresses to listen on.
package addrtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Loopback returns "IP:0" for a listener that a test will close and open again
// on the same port. On Linux each call gives a loopback address of its own, so
// that no other test's socket takes the port in between.
func Loopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1:0"
	}
	return fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(250), rand.N(256), 1+rand.N(250))
}

// Free returns a loopback host:port on which nothing listens.
func Free(t testing.TB) string { return FreeOnPort(t, 0) }

// FreeOnPort is Free for a port that matters, such as memcached's 11211. It
// skips the test if that port cannot be had.
func FreeOnPort(t testing.TB, port int) string {
	t.Helper()
	listener, err := net.Listen("tcp", strings.TrimSuffix(Loopback(), "0")+strconv.Itoa(port))
	if err != nil && port != 0 {
		t.Skipf("port %d is taken: %v", port, err)
	}
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	AwaitClosed(t, listener.Addr().String())
	return listener.Addr().String()
}

// AwaitClosed returns once nothing listens at an address. A listener outlives its
// Close while a process that another test is starting still has a copy of it.
func AwaitClosed(t testing.TB, addr string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return
		} else if err == nil {
			_ = conn.Close()
		}
		require.True(t, time.Now().Before(deadline), "%s is still open: %v", addr, err)
	}
}
