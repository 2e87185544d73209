package adopt_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/fleettest"
	"github.com/ringward/ringward/internal/ringtest"
)

func TestTwoWatchersOfOneFileLoseNoUpdate(t *testing.T) {
	s, rings := newSite(t), []string{"a", "b"}
	// A long file keeps each export busy between its read and its write.
	path := s.save("nginx.conf", mainConfig(upstream("a", "127.0.0.1:1")+upstream("b", "127.0.0.1:1")+strings.Repeat("# padding\n", 20_000)))
	var watchers []*ringtest.Process
	for _, ring := range rings {
		s.importNginx(ring, path)
		watchers = append(watchers, s.spawn(exportNginx(ring, path, "--pool", ring, "--watch")...))
		watchers[len(watchers)-1].Expect("is current")
	}
	signal := func(signal syscall.Signal) {
		for _, watcher := range watchers {
			watcher.Signal(signal)
		}
	}
	for round := range 5 {
		addr := fmt.Sprintf("127.0.0.1:%d", 100+round)
		signal(syscall.SIGSTOP) // so that both learn of their join at once
		for _, ring := range rings {
			s.join(ring, addr)
		}
		signal(syscall.SIGCONT)
		for _, watcher := range watchers {
			watcher.Expect(fmt.Sprintf(`(?s)(Wrote.*){%d}`, round+1))
		}
		require.Equal(t, 2, strings.Count(s.text("nginx.conf"), addr), "round %d", round)
	}
	assert.Empty(t, fleettest.NginxRefusal(t, path))
}

// watched starts a watch of ring app on a file that has more than its upstream.
func (s site) watched(flags ...string) *ringtest.Process {
	path := s.save("nginx.conf", mainConfig(upstream("app", "127.0.0.1:1")))
	s.importNginx("app", path)
	watcher := s.spawn(exportNginx("app", path, append(flags, "--watch")...)...)
	watcher.Expect("is current")
	return watcher
}

func TestAWatchMendsTheServersAndKeepsOtherEdits(t *testing.T) {
	s := newSite(t)
	watcher := s.watched("--exec", "cp "+s.path("nginx.conf")+" "+s.path("loaded"))
	s.save("nginx.conf", mainConfig("# mine\n"+upstream("app", "127.0.0.1:9")))
	watcher.Expect("mended")
	assert.Equal(t, mainConfig("# mine\n"+upstream("app", "127.0.0.1:1")), s.text("loaded"))
}

func TestAWatchTriesAFailedCommandAgain(t *testing.T) {
	s := newSite(t)
	watcher := s.watched("--exec", "test -e "+s.path("ready")+" && cp "+s.path("nginx.conf")+" "+s.path("loaded"))
	s.join("app", "127.0.0.1:2")
	watcher.Expect("is put back; trying again")
	s.save("ready", "")
	s.waitFor("loaded", "127.0.0.1:2")
}

func TestAWatchEndsWhenItsFileIsGone(t *testing.T) {
	s := newSite(t)
	watcher := s.watched("--key", "$arg_id")
	require.NoError(t, os.Remove(s.path("nginx.conf")))
	s.join("app", "127.0.0.1:2")
	assert.Equal(t, 1, watcher.Wait())
	assert.Contains(t, watcher.Output(), "deleted or emptied")
	assert.NoFileExists(t, s.path("nginx.conf"))
}

func TestAWatchEndsWhenAnotherRingTakesTheName(t *testing.T) {
	s := newSite(t)
	watcher := s.watched()
	require.NoError(t, ringtest.Admin(t, s.url).DeleteRing(ringtest.Context(t), "app", true))
	s.importNginx("app", s.save("other.conf", upstream("app", "127.0.0.1:9")))
	assert.Equal(t, 1, watcher.Wait())
	assert.Contains(t, watcher.Output(), "deleted and made again")
	assert.Equal(t, mainConfig(upstream("app", "127.0.0.1:1")), s.text("nginx.conf"))
}
