package adopt

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func poolWith(servers ...string) string {
	return "p:\n  servers:\n  - " + strings.Join(servers, "\n  - ") + "\n"
}

func TestTwemproxyReadsEveryFormOfAServer(t *testing.T) {
	fleet := mustImport(t, Twemproxy, poolWith("a:11211:1", `"b:11212:2 cache-b"`, "::1:11213:3", "/run/d.sock:4", "e:11211:5 e:11211"))
	assert.Equal(t, []string{
		"a:11211 1", "cache-b=b:11212 2", "::1:11213=[::1]:11213 3", "/run/d.sock 4", "e:11211:11211=e:11211 5",
	}, describeNodes(fleet))
	assert.Equal(t, ring.FNV1ax64, fleet.Settings.Hash)
	assert.Len(t, fleet.Notes, 1)
}

func TestTwemproxyChoosesAPool(t *testing.T) {
	text := poolWith("a:1:1") + "other:\n  distribution: modula\n"
	fleet, err := Import(Twemproxy, strings.NewReader(text), "p")
	require.NoError(t, err)
	assert.Equal(t, []string{"a:1 1"}, describeNodes(fleet))
	assertRefused(t, Twemproxy, text, `--pool among "p" "other"`)
}

func TestTwemproxyRefusesByName(t *testing.T) {
	one := poolWith("a:1:1")
	assertRefused(t, Twemproxy,
		"# nothing", "no pool",
		"p:\n  servers:\n", "no servers",
		one+"  distribution: modula", "modula",
		one+"  hash: hsieh", "hsieh",
		one+"  hash: xxh64", "xxh64",
		one+"  Hash: md5", `no setting "Hash"`,
		one+"  hash: md5\n  hash: murmur", "hash is set twice",
		one+"  hash_tag: {}", "quoted text",
		one+`  hash_tag: "{"`, "two ASCII characters",
		one+"---\n"+one, "first YAML document",
		poolWith("a:11211"), "a weight after the port",
		poolWith("a:1:0"), `line 3: weight "0"`,
		poolWith("a:1:1 two words"), "one space",
		poolWith(`"[::1]:1:1"`), "brackets",
		poolWith("a:1:1 x", "b:1:1 x"), "same label",
		poolWith("a:11211:1", "b:1:1 a"), "same label",
	)
}
