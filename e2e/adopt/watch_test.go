package adopt_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ringtest"
)

func TestTwoWatchersOfOneFileLoseNoUpdate(t *testing.T) {
	s := newSite(t)
	rings := []string{"a", "b"}
	// A long file keeps each export busy between its read and its write.
	path := s.save("nginx.conf", mainConfig(upstream("a", "127.0.0.1:1")+upstream("b", "127.0.0.1:1")+strings.Repeat("# padding\n", 20_000)))
	var watchers []*processtest.Process
	for _, ring := range rings {
		s.importNginx(ring, path)
		watcher := s.spawn(exportNginx(ring, path, "--pool", ring, "--watch")...)
		watcher.Expect("is current")
		watchers = append(watchers, watcher)
	}
	signalAll := func(signal syscall.Signal) {
		for _, watcher := range watchers {
			watcher.Signal(signal)
		}
	}
	for round := range 5 {
		addr := fmt.Sprintf("127.0.0.1:%d", 100+round)
		signalAll(syscall.SIGSTOP) // so that both learn of their join at once
		for _, ring := range rings {
			s.join(ring, addr)
		}
		signalAll(syscall.SIGCONT)
		for _, watcher := range watchers {
			watcher.Expect(fmt.Sprintf(`(?s)(Wrote.*){%d}`, round+1))
		}
		require.Equal(t, 2, strings.Count(s.text("nginx.conf"), addr), "round %d", round)
	}
	assert.Empty(t, fleettest.NginxRefusal(t, path))
}

// startWatch starts a watch of ring app on a file that has more than its upstream.
func (s site) startWatch(flags ...string) *processtest.Process {
	path := s.save("nginx.conf", mainConfig(upstream("app", "127.0.0.1:1")))
	s.importNginx("app", path)
	watcher := s.spawn(exportNginx("app", path, append(flags, "--watch")...)...)
	watcher.Expect("is current")
	return watcher
}

func TestAWatchMendsTheServersAndKeepsOtherEdits(t *testing.T) {
	s := newSite(t)
	watcher := s.startWatch("--exec", "cp "+s.path("nginx.conf")+" "+s.path("loaded"))
	s.save("nginx.conf", mainConfig("# mine\n"+upstream("app", "127.0.0.1:9")))
	watcher.Expect("mended")
	assert.Equal(t, mainConfig("# mine\n"+upstream("app", "127.0.0.1:1")), s.text("loaded"))
}

func TestAWatchTriesAFailedCommandAgain(t *testing.T) {
	s := newSite(t)
	watcher := s.startWatch("--exec", "test -e "+s.path("ready")+" && cp "+s.path("nginx.conf")+" "+s.path("loaded"))
	s.join("app", "127.0.0.1:2")
	watcher.Expect("is put back; trying again")
	s.save("ready", "")
	s.waitFor("loaded", "127.0.0.1:2")
}

func TestAWatchEndsWhenItsFileIsGone(t *testing.T) {
	s := newSite(t)
	watcher := s.startWatch("--key", "$arg_id")
	require.NoError(t, os.Remove(s.path("nginx.conf")))
	s.join("app", "127.0.0.1:2")
	assert.Equal(t, 1, watcher.Wait())
	assert.Contains(t, watcher.Output(), "deleted or emptied")
	assert.NoFileExists(t, s.path("nginx.conf"))
}

func TestAWatchEndsWhenAnotherRingTakesTheName(t *testing.T) {
	s := newSite(t)
	watcher := s.startWatch()
	require.NoError(t, ringtest.Admin(t, s.url).DeleteRing(ringtest.Context(t), "app", true))
	s.importNginx("app", s.save("other.conf", upstream("app", "127.0.0.1:9")))
	assert.Equal(t, 1, watcher.Wait())
	assert.Contains(t, watcher.Output(), "deleted and made again")
	assert.Equal(t, mainConfig(upstream("app", "127.0.0.1:1")), s.text("nginx.conf"))
}

func TestAWatchedPoolIsRefusedToAnExportThatWouldFightOverIt(t *testing.T) {
	s := newSite(t)
	watcher := s.startWatch()
	path := s.path("nginx.conf")
	before := s.text("nginx.conf")
	s.importNginx("other", s.save("other.conf", upstream("other", "127.0.0.1:9")))
	exportOther := exportNginx("other", path, "--pool", "app")

	assert.Contains(t, s.refused(exportOther...), `from ring "app"`)
	assert.Contains(t, s.refused(append(exportOther, "--watch")...), "would overwrite each other")
	assert.Contains(t, s.refused(exportNginx("app", path, "--watch", "--key", "$uri")...), "another --base, --key or --listen")
	assert.Equal(t, before, s.text("nginx.conf"))

	assert.Contains(t, s.run("", exportNginx("app", path)...), "is current")
	twin := s.spawn(exportNginx("app", path, "--watch")...)
	twin.Expect("is current")
	twin.Signal(syscall.SIGINT)
	twin.Wait()

	watcher.Signal(syscall.SIGKILL)
	watcher.Wait()
	successor := s.spawn(append(exportOther, "--watch")...)
	successor.Expect("Wrote")
	successor.Signal(syscall.SIGINT)
	successor.Wait()
	hidden, err := filepath.Glob(s.path(".*"))
	require.NoError(t, err)
	for _, path := range hidden {
		assert.Contains(t, path, ".ringward-ring-", "only the exported rings stay")
	}
}

func TestAWatchWhoseLockWasDeletedGivesWayToANewOne(t *testing.T) {
	s := newSite(t)
	watcher := s.startWatch()
	s.importNginx("other", s.save("other.conf", upstream("other", "127.0.0.1:9")))
	locks, err := filepath.Glob(s.path(".*watch*"))
	require.NoError(t, err)
	require.Len(t, locks, 1)

	watcher.Signal(syscall.SIGSTOP)
	require.NoError(t, os.Remove(locks[0]))
	s.spawn(exportNginx("other", s.path("nginx.conf"), "--pool", "app", "--watch")...).Expect("Wrote")
	watcher.Signal(syscall.SIGCONT)
	assert.Equal(t, 1, watcher.Wait())
	assert.Contains(t, watcher.Output(), `from ring "other"`)
	assert.Contains(t, s.text("nginx.conf"), "127.0.0.1:9")
}

func TestNginxIncludesNoneOfTheHiddenFiles(t *testing.T) {
	s := newSite(t)
	main := s.save("nginx.conf", mainConfig("include conf.d/*;"))
	s.importNginx("app", s.save("conf.d/app", upstream("app", "127.0.0.1:1")))
	s.join("app", "127.0.0.1:2")
	listAndCheck := "ls -A " + s.path("conf.d") + " && " + fleettest.NginxCheck(t, main)
	watcher := s.spawn(exportNginx("app", main, "--watch", "--exec", listAndCheck)...)
	watcher.Expect("Wrote")
	for _, suffix := range []string{"lock", "state", "watch"} {
		assert.Contains(t, watcher.Output(), ".app.ringward-"+suffix)
	}
}
