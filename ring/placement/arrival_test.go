package placement

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

// Every host in this file is a loopback IP address, so that neither program
// looks a name up. Neither connects to a server while it tests a config.

// configTest returns a function that has a real program test a config. The
// function's error holds what the program said.
func configTest(t *testing.T, program string, args func(dir string) []string) func(config string) error {
	path, err := exec.LookPath(program)
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/" + program)
	}
	if err != nil {
		t.Skipf("%s is not installed: on Debian, apt-get install %[1]s", program)
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "config")
	return func(config string) error {
		require.NoError(t, os.WriteFile(file, []byte(config), 0o600))
		output, err := exec.Command(path, append(args(dir), "-t", "-c", file)...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
}

func TestRealNginxJudgesAddressesAlike(t *testing.T) {
	nginx := configTest(t, "nginx", func(dir string) []string { return []string{"-p", dir, "-e", "stderr"} })
	const config = `pid nginx.pid; events {} http {
		access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
		upstream app { hash $request_uri consistent; server %s weight=6553; } }`
	longest := "unix:/" + strings.Repeat("s", 106)
	for _, addr := range []string{
		"127.0.0.1", "127.0.0.1:1", "127.0.0.1:65535", "127.0.0.1:080", "[::1]", "[::1]:80", "[::ffff:127.0.0.1]:80",
		"unix:/run/app.sock", "UNIX:app.sock", "unix:/run/a:b", longest,
	} {
		assert.NoError(t, CheckAddr(ring.Nginx, addr))
		assert.NoError(t, nginx(fmt.Sprintf(config, addr)), addr)
	}
	for _, addr := range []string{
		"127.0.0.1:225460", "127.0.0.1:65536", "127.0.0.1:0", "127.0.0.1:", "127.0.0.1:http", "127.0.0.1:80:80", "127.0.0.1:80/kv",
		"http://127.0.0.1:80", ":80", "::1", "[::1]:0", "[::1", "[:::1]:80", "[127.0.0.1]:80", "[::1%lo]:80",
		"/run/app.sock", "unix:", "unix:/run/my app.sock", longest + "s",
	} {
		assert.Error(t, CheckAddr(ring.Nginx, addr), addr)
		assert.ErrorContains(t, nginx(fmt.Sprintf(config, addr)), "[emerg]", addr)
	}
}

func TestRealTwemproxyJudgesServersAlike(t *testing.T) {
	twemproxy := configTest(t, "nutcracker", func(string) []string { return nil })
	pool := func(servers ...string) string {
		config := "pool:\n  listen: 127.0.0.1:22121\n  distribution: ketama\n  servers:\n"
		for _, server := range servers {
			config += fmt.Sprintf("  - %q\n", server)
		}
		return config
	}
	for _, addr := range []string{"127.0.0.1:1", "127.0.0.1:11211", "127.0.0.1:65535", "::1:11211", "/run/memcached.sock"} {
		assert.NoError(t, CheckAddr(ring.Ketama, addr))
		assert.NoError(t, twemproxy(pool(addr+":1000000 name")), addr)
	}
	for _, addr := range []string{
		"127.0.0.1", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:http", "127.0.0.1:80/kv", "[::1]", "unix:/run/memcached.sock",
	} {
		assert.Error(t, CheckAddr(ring.Ketama, addr), addr)
		assert.ErrorContains(t, twemproxy(pool(addr+":1 name")), "invalid", addr)
	}

	for id, valid := range map[string]bool{"cache-1": true, "a:b": true, `#"é'{x}:`: true, "cache 1": false} {
		assert.Equal(t, valid, CheckID(ring.Ketama, id) == nil, id)
		assert.Equal(t, valid, twemproxy(pool("127.0.0.1:11211:1 "+id)) == nil, id)
	}

	settings := ring.Settings{Placement: ring.Ketama}
	for _, c := range []struct {
		id     string
		weight float64
		valid  bool
	}{{"b", 1, true}, {"b", 1.5, false}, {"a:11211", 1, false}} {
		// Two servers may share an address.
		nodes := []ring.Node{{ID: "a", Addr: "127.0.0.1:1", Weight: 1}, {ID: c.id, Addr: "127.0.0.1:1", Weight: c.weight}}
		assert.Equal(t, c.valid, Check(settings, nodes) == nil, c)
		assert.Equal(t, c.valid, twemproxy(pool("127.0.0.1:1:1 a", fmt.Sprintf("127.0.0.1:1:%v %s", c.weight, KetamaLabel(c.id)))) == nil, c)
	}
}

// twemproxy resolves a host only when it first connects, so its own test of a
// config lets these pass.
func TestHostsThatTwemproxyCannotReach(t *testing.T) {
	for _, addr := range []string{"::1", "127.0.0.1:11211:1", "http://127.0.0.1:80", ":11211", "127.0.0.256:11211"} {
		assert.Error(t, CheckAddr(ring.Ketama, addr), addr)
	}
	assert.NoError(t, CheckAddr(ring.Ketama, "[::1]:11211"), "an export leaves the brackets out")
}

func TestAnIDMustSurviveBeingReadBackFromAnExport(t *testing.T) {
	longest := "/" + strings.Repeat("x", 247)
	assert.NoError(t, CheckID(ring.Ketama, longest))
	assert.ErrorContains(t, CheckID(ring.Ketama, longest+"x"), "at most 248 bytes")
}
