package fleettest

import (
	"crypto/rand"
	"net"
	"os/user"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
)

// StartMemcached runs an empty memcached at an address from addrtest.Free or SocketPath.
func StartMemcached(t testing.TB, addr string) *Process {
	t.Helper()
	me, err := user.Current()
	require.NoError(t, err)
	where := []string{"-s", addr}
	if network(addr) == "tcp" {
		host, port, err := net.SplitHostPort(addr)
		require.NoError(t, err)
		where = []string{"-l", host, "-p", port}
	}
	return start(t, addr, "memcached", append(where, "-u", me.Username, "-t", "1", "-U", "0")...)
}

// Twemproxy is a running twemproxy in front of memcached servers.
type Twemproxy struct{ *Process }

// StartTwemproxy runs twemproxy on a config that has a pool at listen.
func StartTwemproxy(t testing.TB, config []byte, listen string) Twemproxy {
	t.Helper()
	dir := t.TempDir()
	host, port, err := net.SplitHostPort(addrtest.Free(t))
	require.NoError(t, err)
	return Twemproxy{start(t, listen, "nutcracker", "-c", writeConfig(t, dir, "nutcracker.yml", config),
		"-o", "/dev/stderr", "-p", dir+"/pid", "-a", host, "-s", port)}
}

// Owners stores each key through twemproxy, and returns which of the servers
// received it. The keys' earlier values are lost.
func (p Twemproxy) Owners(t testing.TB, servers, keys []string) []string {
	t.Helper()
	mark := rand.Text() // tells this round from earlier ones
	proxy := dialMemcache(t, p.Addr)
	for _, key := range keys {
		require.NoError(t, proxy.Set(&memcache.Item{Key: key, Value: []byte(mark)}), "key %q", key)
	}
	owners := make([]string, len(keys))
	for _, server := range servers {
		items, err := dialMemcache(t, server).GetMulti(keys)
		require.NoError(t, err)
		for i, key := range keys {
			if item := items[key]; item != nil && string(item.Value) == mark {
				owners[i] = server
			}
		}
	}
	return owners
}

func dialMemcache(t testing.TB, addr string) *memcache.Client {
	client := memcache.New(addr)
	client.Timeout = patience
	t.Cleanup(func() { client.Close() })
	return client
}
