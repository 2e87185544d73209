//go:build unix

package released_test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
)

func TestReleasedStatelessNodesAreFailedOverAndComeBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.today)
	s.operate("ring create counter --handoff exclusive --partitions 64 --lease-ttl 1s")
	workers := map[string]*processtest.Process{}
	start := func(ids ...string) {
		for _, id := range ids {
			workers[id] = s.spawn("", s.released.counter, "--id", id, "--listen", addrtest.Loopback())
		}
	}
	untilMembers := func(ids ...string) {
		t.Helper()
		until(t, "other members", func() bool { return slices.Equal(s.members("counter"), ids) })
	}
	start("a", "closed", "killed", "paused")
	untilMembers("a", "closed", "killed", "paused")
	counters := lineartest.StartCounters(t, client.Config{Endpoints: []string{s.url()}, Ring: "counter"})
	counters.Served()

	stop(t, workers["closed"])
	workers["killed"].Kill()
	workers["paused"].Signal(syscall.SIGSTOP)
	untilMembers("a")
	counters.Served()

	start("closed", "killed")
	workers["paused"].Signal(syscall.SIGCONT)
	untilMembers("a", "closed", "killed", "paused")
	counters.Served()
	counters.Check()
}
