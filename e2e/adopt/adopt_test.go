// Package adopt_test adopts fleets with the real binary, and asks the real
// programs whether any key has another owner than the ring says.
package adopt_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

func TestMain(m *testing.M) {
	processtest.SetParallel(4) // the tests mostly wait for other processes
	processtest.Main(m)
}

// operator runs the ringward binary against a coordinator of its own.
type operator struct {
	*testing.T
	url string
}

func newOperator(t *testing.T) operator { return operator{T: t, url: processtest.Serve(t).URL} }

// run runs a command that must succeed, and returns its standard output.
func (o operator) run(stdin string, args ...string) string {
	o.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(ringtest.Context(o), processtest.Ringward(o), append(args, "--server", o.url)...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(o, err, stderr.String())
	return string(out)
}

// Columns of lookup's output.
const (
	ownerID   = 1
	ownerAddr = 2
)

func (o operator) lookup(ring string, keys []string, column int) (owners []string) {
	o.Helper()
	for line := range strings.Lines(o.run(strings.Join(keys, "\n"), "lookup", ring)) {
		owners = append(owners, strings.Split(strings.TrimSuffix(line, "\n"), "\t")[column])
	}
	return owners
}

func (o operator) write(text string) string {
	path := filepath.Join(o.TempDir(), "fleet.conf")
	require.NoError(o, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (o operator) read(path string) []byte {
	text, err := os.ReadFile(path)
	require.NoError(o, err)
	return text
}

func someKeys() (keys []string) {
	for i := range 400 {
		keys = append(keys, fmt.Sprintf("user:{%d}:é%d", i*7919, i))
	}
	return keys
}

func TestNginxAgreesBeforeAndAfterAJoin(t *testing.T) {
	addrs := []string{addrtest.Free(t), addrtest.Free(t), "unix:" + fleettest.SocketPath(t), addrtest.Free(t)}
	for _, addr := range addrs {
		fleettest.StartBackend(t, addr)
	}
	o := newOperator(t)
	keys := someKeys()
	path := o.write(fmt.Sprintf("upstream app {\n  hash %s consistent;\n  server %s weight=3;\n  server %s down;\n  server %s;\n}\n",
		fleettest.NginxKey, addrs[0], addrs[1], addrs[2]))
	compare := func() []string {
		nginx := fleettest.StartNginx(t, o.read(path), "app")
		defer nginx.Stop()
		owners := nginx.Owners(t, keys)
		require.Equal(t, owners, o.lookup("pages", keys, ownerAddr))
		return owners
	}
	o.run("", "import", "pages", path, "--from", "nginx", "--overlap", "0s")
	assert.NotContains(t, compare(), addrs[1])

	o.run("", "join", "pages", "new="+addrs[3], "--weight", "2")
	o.run("", "update", "pages", addrs[1], "--up")
	o.run("", "export", "pages", "--to", "nginx", "--pool", "app", "--output", path)
	assert.Subset(t, compare(), addrs)
}

func TestTwemproxyAgreesBeforeAndAfterAJoin(t *testing.T) {
	addrs := []string{addrtest.Free(t), addrtest.Free(t), fleettest.SocketPath(t), addrtest.Free(t)}
	for _, addr := range addrs {
		fleettest.StartMemcached(t, addr)
	}
	o := newOperator(t)
	keys := someKeys()
	listen := fleettest.SocketPath(t)
	path := o.write(fmt.Sprintf("carts:\n  listen: %s\n  hash: murmur\n  hash_tag: '{}'\n  distribution: ketama\n  servers:\n  - %s:3\n  - %s:1 named\n  - %s:2\n",
		listen, addrs[0], addrs[1], addrs[2]))
	compare := func() []string {
		proxy := fleettest.StartTwemproxy(t, o.read(path), listen)
		defer proxy.Stop()
		owners := proxy.Owners(t, addrs, keys)
		require.Equal(t, owners, o.lookup("carts", keys, ownerAddr))
		return owners
	}
	o.run("", "import", "carts", path, "--from", "twemproxy", "--overlap", "0s")
	assert.NotContains(t, compare(), addrs[3])

	listen = fleettest.SocketPath(t)
	o.run("", "join", "carts", "new="+addrs[3], "--weight", "2")
	o.run("", "export", "carts", "--to", "twemproxy", "--output", path, "--listen", listen)
	assert.Subset(t, compare(), addrs)

	mark := func(flag string) []string {
		listen = fleettest.SocketPath(t)
		o.run("", "update", "carts", "named", flag)
		o.run("", "export", "carts", "--to", "twemproxy", "--output", path, "--listen", listen)
		return compare()
	}
	assert.NotContains(t, mark("--down"), addrs[1])
	assert.Subset(t, mark("--up"), addrs)
}

func TestEveryRecordedKeyMatchesThroughTheServer(t *testing.T) {
	o := newOperator(t)
	inputs, err := filepath.Glob("../../ring/adopt/testdata/*/input.*")
	require.NoError(t, err)
	require.Len(t, inputs, 5)
	for _, input := range inputs {
		name := filepath.Base(filepath.Dir(input))
		program, _, _ := strings.Cut(name, "-")
		var keys, want []string
		for line := range strings.Lines(string(o.read(filepath.Join(filepath.Dir(input), "owners.tsv")))) {
			key, owner, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
			keys = append(keys, key)
			want = append(want, owner)
		}
		require.Len(t, keys, 400)

		o.run("", "import", name, input, "--from", program)
		assert.Contains(t, o.run("", "import", name, input, "--from", program), "Nothing to do")
		assert.Equal(t, want, o.lookup(name, keys, ownerID), name)

		routes, err := ringtest.Admin(t, o.url).Lookup(ringtest.Context(t), name, keys, admin.When{})
		require.NoError(t, err)
		for i, route := range routes.Routes {
			assert.Equal(t, want[i], route.Owner, "%s: %q", name, keys[i])
		}
	}
}
