package adopt

import (
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/require"
)

func FuzzNginx(f *testing.F) {
	fuzzImport(f, Nginx, upstreamWith("server [::1]:80 weight=2 down; server 'a'; include x;"), upstreamWith("server a; server b; server a weight=2;"),
		"a_by_lua_block { [=[ } ]=] '}' -- }\n} b ${c} \\} \"d\");"+upstreamWith("server a;"))
}

func FuzzTwemproxy(f *testing.F) {
	fuzzImport(f, Twemproxy, poolWith("/a:1", "::1:2:3 b:11211"), "a: &a [x, x]\nb: [*a, *a]")
}

func FuzzRedis(f *testing.F) { fuzzImport(f, Redis, clusterLine("::1:1@2", "master", "0-16383")) }

// fuzzImport checks that an input is either refused in printable words, or gives
// a ring which can be exported again, and that memory stays in proportion.
func fuzzImport(f *testing.F, from Program, seeds ...string) {
	for _, c := range recordings(f) {
		if c.from == from {
			f.Add(read(f, c.path))
		}
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		fleet, err := Import(from, strings.NewReader(text), "")
		runtime.ReadMemStats(&after)
		limit := uint64(4<<20 + 2000*len(text))
		if from == Nginx && strings.Contains(text, "weight") {
			limit += 1 << 30 // a few digits can ask for a ring of the largest size
		}
		require.Less(t, after.TotalAlloc-before.TotalAlloc, limit)
		if err != nil {
			require.False(t, strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }), "%q", err)
			return
		}
		r, err := fleet.Ring("fleet", "uid", time.Time{})
		require.NoError(t, err)
		_, err = Export(r, from, bareOptions(from))
		if err != nil && from != Redis {
			require.ErrorContains(t, err, "at a space") // a name may have a kind of space that is not ASCII's
		}
	})
}
