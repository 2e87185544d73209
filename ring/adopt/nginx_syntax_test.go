package adopt

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
)

const oneServer = "upstream fleet {\n    hash $uri consistent;\n    server 127.0.0.1:1;\n}"

func inHTTP(text string) string {
	return fleettest.NginxMain + "http {\n" + fleettest.NginxHTTP + text + "\n}\n"
}

// assertReadsPast checks that the upstream after some text is found, and that an
// export leaves that text as it is.
func assertReadsPast(t *testing.T, path string) {
	t.Helper()
	fleet, err := ImportFile(Nginx, path, "")
	require.NoError(t, err, read(t, path))
	assert.Equal(t, []string{"127.0.0.1:1 1"}, describeNodes(fleet))
	assert.Equal(t, read(t, path), mustExport(t, ringOf(t, fleet), Nginx, ExportOptions{Base: path}))
}

func TestNginxWordsAreSplitAsNginxDoes(t *testing.T) {
	for _, text := range []string{
		`add_header a "\\\\";`, `add_header a "\\";`, `add_header a b\};`, "add_header a `b;", `add_header a b}c;`,
		`add_header a b#c;`, `add_header a it's;`, `add_header a ${uri}b;`, `add_header a \{\;;`, "add_header a 'b\n# }';",
		"# a\r} b\n", `server { listen unix:s; if ($uri = "a") { return 200; } }`,
	} {
		path := writeFiles(t, "nginx.conf", inHTTP(text+"\n"+oneServer))
		assertReadsPast(t, path)
		assert.Empty(t, fleettest.NginxRefusal(t, path))
	}
}

func TestNginxAgreesOnRandomWords(t *testing.T) {
	pieces := []string{"a", "b", " ", " ", "\n", `"`, `'`, `"a"`, `\`, `\\`, "#", "$", "${", "}", ";", "`", ")"}
	random := rand.New(rand.NewPCG(3, 4))
	accepted, refused := 0, 0
	for range 150 {
		var text string
		for range 1 + random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		// A types block takes any words.
		path := writeFiles(t, "nginx.conf", inHTTP("types { x "+text+"\n; }\n"+oneServer))
		refusal := fleettest.NginxRefusal(t, path)
		switch {
		case refusal == "":
			accepted++
			assertReadsPast(t, path)
		case strings.Contains(refusal, "unexpected"):
			refused++
			_, err := ImportFile(Nginx, path, "")
			assert.ErrorContains(t, err, "not an nginx config", "%q: %s", text, refusal)
		}
	}
	assert.Greater(t, min(accepted, refused), 30)
}

func TestLuaBlocksAreSkippedAsLua(t *testing.T) {
	for _, lua := range []string{
		`local n = #ngx.var.uri`, `ngx.say("}", '{', "\"}", "\\")`, "-- it's a }\n", `--[[ } ]] local t = { {} }`,
		"local s = [==[ ]] }\n" + oneServer + " ]==]", `local t = {}; t[t[1]] = "--" .. "[["`,
	} {
		t.Run("", func(t *testing.T) {
			server := "server { listen unix:s; location / { content_by_lua_block { " + lua + " }\nset_by_lua_block $v {" + lua + "} } }\n"
			path := writeFiles(t, "nginx.conf", inHTTP(server+oneServer))
			assertReadsPast(t, path)
			assert.Empty(t, fleettest.NginxRefusal(t, path, "ndk_http", "ngx_http_lua"))
		})
	}
	assertRefused(t, Nginx, "init_by_lua_block { [[ }\n"+oneServer, "line 1: a block of Lua is never closed")
}

func TestAnUpstreamMayShareItsLines(t *testing.T) {
	path := writeFiles(t, "nginx.conf", "http { a b; upstream fleet { hash $k consistent; server a; include more; server c; } c d; }", "more", "server b;")
	fleet, err := ImportFile(Nginx, path, "")
	require.NoError(t, err)
	assert.Equal(t, "http { a b; upstream fleet {\n    hash $k consistent;\n    server a;\n    server b;\n    server c;\n} c d; }",
		mustExport(t, ringOf(t, fleet), Nginx, ExportOptions{Base: path}))
}
