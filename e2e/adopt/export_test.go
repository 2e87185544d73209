package adopt_test

import (
	"io/fs"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
)

func TestExportEditsTheIncludedFileThatHoldsTheUpstream(t *testing.T) {
	s := newSite(t)
	mainText := mainConfig("include conf.d/*;")
	main := s.save("nginx.conf", mainText)
	part := s.path("conf.d/app.conf")
	s.importNginx("app", s.save("conf.d/app.conf", upstream("app", "127.0.0.1:1")))
	s.join("app", "127.0.0.1:2")
	for _, args := range [][]string{
		exportNginx("app", main, "--base", part),
		exportNginx("app", main),
		exportNginx("app", main, "--base", main),
		exportNginx("app", part, "--base", main),
	} {
		s.save("conf.d/app.conf", upstream("app", "127.0.0.1:1"))
		said := s.run("", append(args, "--exec", fleettest.NginxCheck(t, main))...)
		require.Equal(t, mainText, s.text("nginx.conf"), args)
		assert.Equal(t, upstream("app", "127.0.0.1:1", "127.0.0.1:2"), s.text("conf.d/app.conf"), args)
		assert.Contains(t, said, "Wrote "+part)
	}

	assert.Contains(t, s.refused(exportNginx("app", s.path("copy"), "--base", main)...), "the upstream is in")
	assert.NoFileExists(t, s.path("copy"))
	assert.Contains(t, s.refused(exportNginx("app", main, "--base", s.save("unrelated", upstream("app", "127.0.0.1:1")))...), "would lose it")
	assert.Equal(t, mainText, s.text("nginx.conf"))
}

const (
	payments = "payments:\n  listen: 127.0.0.1:22121\n  servers:\n  - 127.0.0.1:1:1\n"
	carts    = "carts:\n  listen: 127.0.0.1:22121\n  redis: true\n  redis_auth: secret\n  servers:\n  - 127.0.0.1:2:1\n"
)

func assertTwemproxyAccepts(t *testing.T, path string) {
	t.Helper()
	out, err := exec.Command(fleettest.Program(t, "nutcracker"), "-t", "-c", path).CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestExportLeavesAPoolOfAnotherNameAlone(t *testing.T) {
	s := newSite(t)
	s.run(carts, "import", "carts", "-", "--from", "twemproxy")
	export := []string{"export", "carts", "--to", "twemproxy", "--output", s.save("pools.yml", payments)}
	assert.Contains(t, s.refused(export...), "--pool")
	assert.Equal(t, payments, s.text("pools.yml"))
	s.run("", append(export, "--pool", "payments")...)
	assert.Contains(t, s.text("pools.yml"), "127.0.0.1:2:1")

	s.importNginx("pages", s.save("pages.conf", upstream("pages", "127.0.0.1:1")))
	assert.Contains(t, s.refused(exportNginx("pages", s.save("other.conf", upstream("other", "127.0.0.1:2")))...), "--pool")
	assertTwemproxyAccepts(t, s.path("pools.yml"))
}

func TestACopyOfAPrivateBaseIsPrivate(t *testing.T) {
	s := newSite(t)
	s.run(carts, "import", "carts", "-", "--from", "twemproxy")
	s.run("", "export", "carts", "--to", "twemproxy", "--base", s.save("base.yml", carts), "--output", s.path("new.yml"))
	info, err := os.Stat(s.path("new.yml"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
	assert.Contains(t, s.text("new.yml"), "redis_auth: secret")
	assertTwemproxyAccepts(t, s.path("new.yml"))
}

func TestExportGuessesNeitherTheKeyNorTheProtocol(t *testing.T) {
	s := newSite(t)
	base := s.save("pages.conf", upstream("pages", "127.0.0.1:1"))
	s.importNginx("pages", base)
	assert.Regexp(t, "--base.*--key", s.refused("export", "pages", "--to", "nginx"))
	assert.Contains(t, s.run("", "export", "pages", "--to", "nginx", "--base", base), "hash $arg_id consistent;")
	assert.Contains(t, s.run("", "export", "pages", "--to", "nginx", "--key", "$arg_id"), "hash $arg_id consistent;")

	s.run(carts, "import", "carts", "-", "--from", "twemproxy")
	export := []string{"export", "carts", "--to", "twemproxy", "--output", s.path("new.yml")}
	assert.Contains(t, s.refused(export...), "--protocol redis")
	s.run("", append(export, "--protocol", "redis")...)
	assert.Contains(t, s.refused(append(export, "--protocol", "memcached")...), "speaks redis")
	assert.Contains(t, s.text("new.yml"), "redis: true")
	assertTwemproxyAccepts(t, s.path("new.yml"))
}

func TestAConfigThatNginxRejectsIsPutBackAndTriedAgain(t *testing.T) {
	s := newSite(t)
	good := mainConfig(upstream("app", "127.0.0.1:1") + "include late.conf;")
	main := s.save("nginx.conf", good)
	s.importNginx("app", main)
	s.join("app", "127.0.0.1:2")
	export := exportNginx("app", main, "--exec", fleettest.NginxCheck(t, main))
	for range 2 {
		assert.Contains(t, s.refused(export...), "late.conf")
		assert.Equal(t, good, s.text("nginx.conf"))
	}
	s.save("late.conf", "")
	assert.Contains(t, s.run("", export...), "Wrote")
}

func TestACrashBeforeTheCommandIsMadeGood(t *testing.T) {
	s := newSite(t)
	good := upstream("app", "127.0.0.1:1")
	path := s.save("app.conf", good)
	s.importNginx("app", path)
	s.join("app", "127.0.0.1:2")
	crash := func() {
		s.spawn(exportNginx("app", path, "--exec", "kill -9 $PPID")...).Wait() // the shell's parent is the export
		require.Contains(t, s.text("app.conf"), "127.0.0.1:2")
	}
	crash()
	s.refused(exportNginx("app", path, "--exec", "false")...)
	assert.Equal(t, good, s.text("app.conf"))
	crash()
	assert.Contains(t, s.run("", exportNginx("app", path, "--exec", "cp "+path+" "+s.path("loaded"))...), "Ran --exec")
	assert.Contains(t, s.text("loaded"), "127.0.0.1:2")
}

func TestIncludesInAnUpstreamStartAtTheMainConfig(t *testing.T) {
	s := newSite(t)
	main := s.save("nginx.conf", mainConfig("include conf.d/*.conf;"))
	text := upstream("app", "127.0.0.1:1; include servers/*.conf")
	part := s.save("conf.d/app.conf", text)
	s.save("servers/more.conf", "server 127.0.0.1:2;")
	require.Empty(t, fleettest.NginxRefusal(t, main))
	assert.Contains(t, s.run("", "import", "app", part, "--from", "nginx"), "Imported 2 nodes")
	assert.Contains(t, s.refused("import", "elsewhere", s.write(text), "--from", "nginx"), "matches no file")
	for _, output := range []string{main, part} {
		s.save("conf.d/app.conf", text)
		s.run("", exportNginx("app", output, "--exec", fleettest.NginxCheck(t, main))...)
		assert.Equal(t, upstream("app", "127.0.0.1:1", "127.0.0.1:2"), s.text("conf.d/app.conf"))
	}
}

func TestAStreamUpstreamGetsNoServerWithoutAPort(t *testing.T) {
	s := newSite(t)
	good := upstream("app", "127.0.0.1:1")
	main := s.save("nginx.conf", fleettest.NginxMain+"stream { map $remote_addr $arg_id { } include stream.d/*; }")
	part := s.save("stream.d/app", good)
	s.importNginx("app", main)
	s.join("app", "127.0.0.2")
	for _, output := range []string{part, main} {
		assert.Contains(t, s.refused(exportNginx("app", output)...), `"127.0.0.2" has no port`)
		assert.Equal(t, good, s.text("stream.d/app"))
	}

	assert.Empty(t, fleettest.NginxRefusal(t, main, "ngx_stream"))
	s.save("stream.d/app", upstream("app", "127.0.0.1:1", "127.0.0.2"))
	assert.Contains(t, fleettest.NginxRefusal(t, main, "ngx_stream"), "no port")
}
