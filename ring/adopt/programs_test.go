package adopt

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
)

// someKeys have every length up to 40, tags of every shape, and high bytes.
func someKeys(count int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("abcdefghijkXYZ0123456789:/{}é鍵")
	keys := make([]string, count)
	for i := range keys {
		for range 1 + i%40 {
			keys[i] += string(alphabet[random.IntN(len(alphabet))])
		}
	}
	return keys
}

func addrsOf(r *ring.Ring, keys []string) []string {
	addrs := make([]string, len(keys))
	for i, key := range keys {
		owner, _ := r.Owner(key)
		addrs[i] = owner.Addr
	}
	return addrs
}

func TestRealNginxAgrees(t *testing.T) {
	keys := someKeys(300)
	addrs := []string{addrtest.Free(t), addrtest.Free(t), "unix:" + fleettest.SocketPath(t), addrtest.Free(t), addrtest.Free(t)}
	for _, addr := range addrs {
		fleettest.StartBackend(t, addr)
	}
	compare := func(fleet *Fleet, config, upstream string) {
		t.Helper()
		nginx := fleettest.StartNginx(t, []byte(config), upstream)
		defer nginx.Stop()
		require.Equal(t, addrsOf(ringOf(t, fleet), keys), nginx.Owners(t, keys), config)
	}
	original := fmt.Sprintf("upstream app {\nserver %s weight=3;\nserver %s down;\nhash %s consistent;\nserver %s;\nserver %s;\nserver %[4]s weight=2;\nkeepalive 2;\n}\n",
		addrs[0], addrs[1], fleettest.NginxKey, addrs[2], addrs[3])
	fleet := mustImport(t, Nginx, original)
	compare(fleet, original, "app")
	compare(fleet, mustExport(t, ringOf(t, fleet), Nginx, ExportOptions{Key: "${http_x_key}"}), "fleet")

	base := ExportOptions{Base: writeFiles(t, "app.conf", original), Pool: "app"}
	fleet = withNode(t, fleet, "fifth", addrs[4], 2)
	compare(fleet, mustExport(t, ringOf(t, fleet), Nginx, base), "app")

	// With this server listed as down, nginx would send many keys round robin.
	fleet = mustImport(t, Nginx, upstreamWith(fmt.Sprintf("server %s; server %s; server %s weight=20;", addrs[0], addrs[1], addrs[3])))
	fleet.Nodes[2].Up = false
	compare(fleet, mustExport(t, ringOf(t, fleet), Nginx, base), "app")
}

func TestRealTwemproxyAgrees(t *testing.T) {
	keys := someKeys(200)
	addrs := []string{addrtest.FreeOnPort(t, 11211), fleettest.SocketPath(t)}
	for range 5 {
		addrs = append(addrs, addrtest.Free(t))
	}
	for _, addr := range addrs {
		fleettest.StartMemcached(t, addr)
	}
	servers := poolWith(addrs[0]+":4", addrs[1]+":4", addrs[2]+":2", addrs[3]+":7 old:11211", addrs[4]+":8 "+strings.Repeat("n", ring.MaxText))
	for i, hash := range twemproxyHashes {
		t.Run(string(hash), func(t *testing.T) {
			compare := func(fleet *Fleet, config, listen string) {
				t.Helper()
				proxy := fleettest.StartTwemproxy(t, []byte(config), listen)
				defer proxy.Stop()
				require.Equal(t, addrsOf(ringOf(t, fleet), keys), proxy.Owners(t, addrs, keys), config)
			}
			listen := addrtest.Free(t)
			hashTag := []string{"", "  hash_tag: '{}'", "  hash_tag: '::'"}[i%3]
			original := fmt.Sprintf("%s  listen: %s\n  hash: %s\n%s", servers, listen, hash, hashTag)
			fleet := mustImport(t, Twemproxy, original)
			compare(fleet, original, listen)

			fleet = withNode(t, withNode(t, fleet, addrs[5], addrs[5], 3), `#"é'{x}:`, addrs[6], 5)
			opts := ExportOptions{Listen: fleettest.SocketPath(t), Pool: "p", Protocol: MemcachedProtocol}
			if i%2 == 0 {
				opts.Base = writeFiles(t, "base.yml", original)
			}
			config := mustExport(t, ringOf(t, fleet), Twemproxy, opts)
			compare(fleet, config, opts.Listen)
			assert.Equal(t, describeNodes(fleet), describeNodes(mustImport(t, Twemproxy, config)))
		})
	}
}
