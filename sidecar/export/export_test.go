package export

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

func TestAnEditBetweenTheReadAndTheWriteIsKept(t *testing.T) {
	e := newExporter(configOf(t, upstream("a", "old")))
	planned, err := e.plan(ringOf(t, "a", "new"))
	require.NoError(t, err)
	write(t, "out", "# mine")
	_, err = e.apply(t.Context(), planned)
	assert.ErrorIs(t, err, errChangedMeanwhile)
	assert.Equal(t, "# mine", read(t, "out"))
}

func TestALinkToNoFileYetStaysALink(t *testing.T) {
	config := configOf(t, "")
	require.NoError(t, os.Mkdir("enabled", 0o700))
	require.NoError(t, os.Symlink("../available", "enabled/app"))
	config.Output = "enabled/app"
	config.Options.Key = "$uri"
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	assert.Equal(t, upstream("a", "new"), read(t, "available"))
	assert.True(t, adopt.SameFile("available", "enabled/app"))
}

func TestARefusedOrCurrentExportLeavesNoTrace(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	require.Error(t, Once(t.Context(), config, ringOf(t, "b", "new")))
	require.NoError(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "old")))
	names, err := filepath.Glob("*")
	require.NoError(t, err)
	assert.Equal(t, []string{"out"}, names)
}

func TestALargerConfigIsNeverReplacedByABareUpstream(t *testing.T) {
	for text, want := range map[string]error{upstream("a", "old"): nil, "# more\n" + upstream("a", "old"): errOutputGone} {
		config := configOf(t, text)
		config.Options.Key = "$uri"
		e := newExporter(config)
		_, err := e.export(t.Context(), ringOf(t, "a", "old"))
		require.NoError(t, err)
		write(t, "out", "")
		_, err = e.export(t.Context(), ringOf(t, "a", "new"))
		assert.ErrorIs(t, err, want)
		assert.Equal(t, want != nil, read(t, "out") == "")
	}
}

func TestTwemproxyIsNotRestartedForAnEditOfAnotherPool(t *testing.T) {
	const pools = "a:\n  hash: md5\n  distribution: ketama\n  servers:\n  - a:1:1\n\nother:\n    timeout:   400\n"
	fleet, err := adopt.Import(adopt.Twemproxy, strings.NewReader(pools), "a")
	require.NoError(t, err)
	config := configOf(t, pools).withExec("false")
	config.To = adopt.Twemproxy
	require.NoError(t, Once(t.Context(), config, func() (*ring.Ring, error) { return fleet.Ring("a", "uid", time.Time{}) }))
	assert.Equal(t, pools, read(t, "out"))
}

func TestACommentInACurrentUpstreamIsKept(t *testing.T) {
	text := strings.Replace(upstream("a", "old"), "    server old;", "\tserver old; # in rack 4", 1)
	config := configOf(t, text).withExec("false")
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "old")))
	assert.Equal(t, text, read(t, "out"))
}

func TestCommentsAroundATwemproxyServerListAreKept(t *testing.T) {
	fleet, err := adopt.Import(adopt.Twemproxy, strings.NewReader("a:\n  servers:\n  - new:1:1\n"), "a")
	require.NoError(t, err)
	for _, text := range []string{
		"a:\n  # mine\n  servers:\n  - a:1:1\n",
		"a:\n  servers: # mine\n  - a:1:1\n",
		"a:\n  servers:\n  - a:1:1\n  # mine\n",
		"a:\n  servers:\n    - a:1:1\n  # mine\n",
		"a:\n  servers:\n  - a:1:1\n# mine\n",
		"a:\n  servers:\n  - a:1:1\n\n# mine\n",
		"a:\n  servers:\n  - a:1:1\n# mine\n\nb:\n  timeout: 1\n",
		"a:\n  servers:\n   - a:1:1\n\n#b:\n#  mine: 1\n\nb:\n  timeout: 1\n",
		"a:\n  servers:\n  - a:1:1\n  # mine\n\n  timeout: 1\n",
		"a:\n  servers:\n  - a:1:1\n  # mine\n  timeout: 1\n",
		"a:\n  hash: md5\n  # mine\n\n  servers:\n  - a:1:1\n",
	} {
		config := configOf(t, text)
		config.To = adopt.Twemproxy
		require.NoError(t, Once(t.Context(), config, func() (*ring.Ring, error) { return fleet.Ring("a", "uid", time.Time{}) }))
		assert.Contains(t, read(t, "out"), "mine", "%q", text)
	}
}
