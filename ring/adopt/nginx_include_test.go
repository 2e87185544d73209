package adopt

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
)

func TestIncludesFindTheFilesThatNginxReads(t *testing.T) {
	main := writeFiles(t,
		"nginx.conf", inHTTP("include enabled/*;"),
		"available/app", "upstream fleet { hash $uri consistent; include zones/*/[!x]*.conf; include link/../last; }",
		"enabled/.keep", "not nginx",
		"zones/a/1.conf", "server 127.0.0.1:2;",
		"zones/a-b/1.conf", "server 127.0.0.1:1;",
		"zones/a/x.conf", "server 127.0.0.1:90;",
		"zones/.old/1.conf", "server 127.0.0.1:91;",
		"available/zones/a/1.conf", "server 127.0.0.1:92;",
		"last", "server 127.0.0.1:93;",
		"zones/last", "server 127.0.0.1:3;",
	)
	dir := filepath.Dir(main)
	require.NoError(t, os.Symlink("../available/app", dir+"/enabled/app"))
	require.NoError(t, os.Symlink("zones/a", dir+"/link"))
	want := []string{"127.0.0.1:1 1", "127.0.0.1:2 1", "127.0.0.1:3 1"}
	for _, path := range []string{main, dir + "/enabled/app", dir + "/available/app"} {
		fleet, err := ImportFile(Nginx, path, "")
		require.NoError(t, err)
		assert.Equal(t, want, describeNodes(fleet), path)
	}

	// With -T, nginx prints each file as it reads it.
	dump, err := exec.Command("sh", "-c", fleettest.NginxCheck(t, main)+" -T").Output()
	require.NoError(t, err)
	assert.Equal(t, []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"}, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(string(dump), -1))
}

func TestAMainConfigCountsOnlyIfItIncludesTheFile(t *testing.T) {
	fleet, err := ImportFile(Nginx, writeFiles(t,
		"other/main.conf", upstreamWith("include servers;"),
		"other/servers", "server mine;",
		"nginx.conf", "stream { include conf.d/*; }",
		"servers", "server theirs:1;",
	), "")
	require.NoError(t, err)
	assert.Equal(t, []string{"mine 1"}, describeNodes(fleet))
}

func TestAnIncludeLoopIsSeenThroughALink(t *testing.T) {
	path := writeFiles(t, "a", "include link;")
	require.NoError(t, os.Symlink("a", filepath.Dir(path)+"/link"))
	_, err := ImportFile(Nginx, path, "")
	assert.ErrorContains(t, err, "includes itself")
}

func TestAStreamUpstreamNeedsPorts(t *testing.T) {
	main := writeFiles(t, "nginx.conf", "stream { include stream.d/*.conf; }", "stream.d/a.conf", oneServer)
	dir := filepath.Dir(main)
	r := ringOf(t, mustImport(t, Nginx, upstreamWith("server unix:/a; server [::1]:1; server [::1];")))
	for _, opts := range []ExportOptions{
		{Base: main}, {Base: dir + "/stream.d/a.conf"}, {Key: "$k", Pool: "stream/a"}, {Key: "$k", Output: dir + "/stream.d/new.conf"},
		{Base: writeFiles(t, "a", oneServer), Pool: "stream/fleet"}, {Base: writeFiles(t, "a", oneServer), Output: dir + "/stream.d/new.conf"},
	} {
		_, err := Render(r, Nginx, opts)
		assert.ErrorContains(t, err, `"[::1]" has no port`, opts)
	}
	assert.Contains(t, mustExport(t, r, Nginx, ExportOptions{Key: "$k", Output: dir + "/stream.d/new.txt"}), "server [::1];")
	assertRefused(t, Nginx, "stream {"+upstreamWith("server a;")+"}", "no port")
}

func TestExportTellsHTTPFromStream(t *testing.T) {
	r := ringOf(t, mustImport(t, Nginx, upstreamWith("server new:1;")))
	both := writeFiles(t, "a", "http {\n"+oneServer+"\n}\nstream {\n"+oneServer+"\n}\n")
	_, err := Export(r, Nginx, ExportOptions{Base: both})
	assert.ErrorContains(t, err, `--pool among "fleet" "stream/fleet"`)
	for pool, wantInStream := range map[string]bool{"fleet": false, "http/fleet": false, "stream/fleet": true} {
		http, stream, _ := strings.Cut(mustExport(t, r, Nginx, ExportOptions{Base: both, Pool: pool}), "\nstream")
		assert.Equal(t, wantInStream, strings.Contains(stream, "new:1"), pool)
		assert.Equal(t, !wantInStream, strings.Contains(http, "new:1"), pool)
	}

	onlyStream := writeFiles(t, "a", "stream {\n"+oneServer+"\n}\n")
	config, err := Render(r, Nginx, ExportOptions{Base: onlyStream})
	require.NoError(t, err)
	assert.Equal(t, "stream/fleet", config.Pool)
	_, err = Export(r, Nginx, ExportOptions{Base: onlyStream, Pool: "http/fleet"})
	assert.ErrorContains(t, err, "no upstream")
}
