package adopt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func upstreamWith(body string) string { return "upstream u {\nhash $k consistent;\n" + body + "\n}\n" }

func TestNginxReadsEveryFormOfAServer(t *testing.T) {
	fleet := mustImport(t, Nginx, `upstream "u"
	{
		server [::1]:8080 max_fails=2   # a comment; server x;
			weight=3;
		server "cache.internal" 'down'; server unix:/run/a.sock;
		server [::1]:8080 down weight=2;
		server b:80 down; server b:80 weight=4;
		hash "${host}:$uri"
			consistent;
		keepalive 8;
	}`)
	assert.Equal(t, []string{"[::1]:8080 3", "cache.internal 1 down", "unix:/run/a.sock 1", "b:80 4"}, describeNodes(fleet))
	assert.Equal(t, "u", fleet.Pool)
}

func TestNginxReadsPastOtherDirectives(t *testing.T) {
	fleet := mustImport(t, Nginx, `http {
		map $uri $kind { ~^/a\.b$ 1; "~x{2}" 2; server 3; upstream 4; }
		server {
			if ($request_method = "POST") { return 405 'it\'s } not'; }
			location ~* \.(gif|png)$ { third_party on; }
			location /lua { content_by_lua_block { local t = {1}; ngx.say("upstream") } }
		}
		`+upstreamWith("server a;")+`}`)
	assert.Equal(t, []string{"a 1"}, describeNodes(fleet))
}

func TestNginxChoosesAnUpstream(t *testing.T) {
	text := "http { upstream plain { server p; }\n" + upstreamWith("server a;") + "} stream {" + upstreamWith("server b:1;") + "}"
	for pool, want := range map[string]string{"u": "a 1", "stream/u": "b:1 1"} {
		fleet, err := Import(Nginx, strings.NewReader(text), pool)
		require.NoError(t, err)
		assert.Equal(t, []string{want}, describeNodes(fleet))
	}
	for pool, want := range map[string]string{"": `--pool among "u" "stream/u"`, "plain": "round robin", "x": `no upstream "x"`} {
		_, err := Import(Nginx, strings.NewReader(text), pool)
		assert.ErrorContains(t, err, want)
	}
}

func TestNginxFollowsIncludesInOrder(t *testing.T) {
	fleet, err := ImportFile(Nginx, writeFiles(t,
		"nginx.conf", "http { include mime.types; include 'conf.d/*.conf'; }",
		"conf.d/u.conf", "upstream u {\nserver first;\ninclude servers/*;\nserver last;\n}",
		"conf.d/.u.conf", "an editor's copy",
		"servers/b", "\ufeffserver b;\r\n",
		"servers/a", "hash $k consistent;\nserver a;",
	), "")
	require.NoError(t, err)
	assert.Equal(t, []string{"first 1", "a 1", "b 1", "last 1"}, describeNodes(fleet))
	assert.Contains(t, fleet.Notes[1], "mime.types")
}

func TestNginxRefusesIncludesThatItCannotFollow(t *testing.T) {
	// Each file includes the next one twice, which makes 2^30 includes.
	doubling := []string{"0", "include 1; include 1;", "30", ""}
	for i := 1; i < 30; i++ {
		doubling = append(doubling, fmt.Sprint(i), fmt.Sprintf("include %d; include %[1]d;", i+1))
	}
	var chain []string
	for i := range 40 {
		chain = append(chain, fmt.Sprint(i), fmt.Sprintf("include %d;", i+1))
	}
	for want, files := range map[string][]string{
		"nest 32 deep":            chain,
		"includes itself":         {"a", "include b;", "b", "include a;"},
		"matches no file":         {"a", upstreamWith("server a;\ninclude more/*.conf;")},
		"[:digit:]":               {"a", upstreamWith("include [[:digit:]];")},
		"which could not be read": {"a", upstreamWith("server a;\ninclude more;")},
		`more", line 2: weight`:   {"a", upstreamWith("include more;"), "more", "\nserver b weight=x;"},
		"limit is 10000 includes": doubling,
		"limit of 4 MiB":          {"a", strings.Repeat("include b;", 5), "b", strings.Repeat(" ", 1<<20)},
	} {
		_, err := ImportFile(Nginx, writeFiles(t, files...), "")
		assert.ErrorContains(t, err, want)
	}
}

func TestNginxRefusesByName(t *testing.T) {
	assertRefused(t, Nginx,
		"", "no upstream",
		"upstream u { server a; }", "round robin",
		"upstream u { ip_hash; server a; }", "ip_hash",
		"upstream u { hash $k; server a; }", `without "consistent"`,
		"upstream a { server a; } upstream b { server b; }", "none of the upstreams",
		"upstream u { hash $k consistent; least_conn; server a; }", "both hash and least_conn",
		upstreamWith(""), "no servers",
		upstreamWith("server a backup;"), `line 3: server "a" has the parameter "backup"`,
		upstreamWith("server a resolve;"), "resolve",
		upstreamWith("server a weight=0;"), `weight "0"`,
		upstreamWith("server a weight=1.5;"), `weight "1.5"`,
		upstreamWith("server a weight=7000;"), "total weight of 6553",
		upstreamWith("server a:99999;"), "port",
		upstreamWith("server ::1;"), "[IPv6]:port",
		upstreamWith("server;"), "address",
		upstreamWith("server a\nserver b;"), `no ";"`,
		upstreamWith("keepalive 8\nserver a;\nserver b;"), `no ";"`,
		upstreamWith("state /var/lib/u;"), `"state"`,
		upstreamWith("server a;\ninclude more;"), "could not be read",
		upstreamWith("server a; server b; server c weight=50 down;"), "round robin",
		upstreamWith("server a;")+"}", `"}" too many`,
		"upstream u { hash $k consistent; server a;", "not an nginx config",
		strings.Repeat("a{", 1<<20), "blocks",
	)
}
