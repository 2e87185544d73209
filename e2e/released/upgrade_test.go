//go:build unix

package released_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

func TestAStoreIsUpgradedUnderTraffic(t *testing.T) {
	t.Parallel()
	for handoff, settings := range map[string]string{"shared": "--replicas 3", "exclusive": "--handoff exclusive"} {
		t.Run(handoff, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.requireCredentials()
			s.serve(s.released)
			f := newKVFleet(s, settings)
			f.join(s.released, "a", "b", "c")
			watcher := s.spawn(s.nodeToken, s.released.ringward, "watch", "kv")
			releasedCaller := f.caller(s.released, "released-caller")
			w := f.traffic("", releasedCaller)

			// The coordinator goes first. The nodes notice nothing but a short outage.
			before := s.ring("kv")
			s.serve(s.today)
			f.awaitWrites(w)
			f.audit(w)
			require.Equal(t, before, s.ring("kv"))
			require.Zero(t, w.Stats().Failed, w.Stats().Failure)

			// Each version copies from the other, and is called by both.
			mixed := f.traffic("mixed-", releasedCaller, f.caller(s.today, "today-caller"))
			for _, step := range []func(){
				func() { f.join(s.today, "d") },
				func() { f.join(s.released, "e") },
				func() { s.operate("leave kv a") },
				func() { s.operate("leave kv d") },
			} {
				step()
				f.awaitWrites(mixed)
			}
			require.Equal(t, []string{"b", "c", "e"}, s.members("kv"))
			require.Zero(t, mixed.Stats().Failed, "planned changes failed a request: %s", mixed.Stats().Failure)

			disks := f.disks()
			f.upgrade("b")
			f.awaitWrites(mixed)
			require.Equal(t, disks, f.disks(), "the upgraded node was rebuilt")
			f.audit(mixed)
			f.audit(w)
			watcher.Expect(fmt.Sprintf(`epoch %d +stable`, s.ring("kv").Epoch))
			require.NotContains(t, watcher.Output(), "Refused")
		})
	}
}

// loneReleasedNode starts the released coordinator, a node a, and traffic. The ring has
// one replica, so a record that today's node cannot read has no other copy to hide behind.
func loneReleasedNode(s *site) (*kvFleet, *workload.Workload) {
	s.serve(s.released)
	f := newKVFleet(s, "--replicas 1")
	f.join(s.released, "a")
	return f, f.traffic("", f.nodes["a"].addr)
}

func TestReleasedNodeDirectoriesOpenWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f, w := loneReleasedNode(s)
	f.join(s.released, "b") // so that the disks have a move on record
	f.awaitWrites(w)
	w.Stop()
	disks := f.disks()

	s.serve(s.today)
	f.upgrade("a")
	f.upgrade("b")
	require.Equal(t, disks, f.disks(), "a node was rebuilt")
	f.audit(w)
	s.operate("leave kv b") // today's nodes copy what the released ones stored
	f.audit(w)
}

func TestAJoinOfReleasedNodesOutlastsTheCoordinatorsUpgrade(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f, w := loneReleasedNode(s)

	joiner := f.start(s.released, "b", "--await-join")
	joiner.Signal(syscall.SIGSTOP) // it has its lease, and holds the join in announce
	s.operate("join kv --no-wait b=" + joiner.addr)
	until(t, "the join to begin", func() bool { return s.ring("kv").Phase == "announce" })
	s.crashCoordinator()
	s.serve(s.today)
	joiner.Signal(syscall.SIGCONT)

	require.Contains(t, s.operate("status kv 2 --wait --json"), `"state": "done"`)
	f.awaitWrites(w)
	f.audit(w)
}

func TestAKeyHasOneOwnerAmongStatelessNodesOfBothVersions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.today)
	s.operate("ring create counter --handoff exclusive --partitions 64 --lease-ttl 30s")
	join := func(v version, id string) {
		s.spawn("", v.counter, "--id", id, "--listen", addrtest.Loopback()).Expect("acquired")
	}
	join(s.released, "a")
	counters := lineartest.StartCounters(t, client.Config{Endpoints: []string{s.url()}, Ring: "counter"})
	for _, step := range []func(){
		func() { join(s.today, "b") },
		func() { join(s.released, "c") },
		func() { s.operate("leave counter a") },
		func() { s.operate("leave counter b") },
	} {
		counters.Served()
		step()
	}
	counters.Served()
	counters.Check()
}

func TestReleasedRingFilesServeLookupsAndARestore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f, w := loneReleasedNode(s)
	w.Stop()
	s.operate("backup rings.backup")
	f.join(s.released, "b")
	owners := s.operate("lookup kv k0 k1 k2 k3 k4 k5 k6 k7")
	stop(t, f.nodes["a"].Process)
	stop(t, f.nodes["b"].Process)
	s.stopCoordinator()

	// A node keeps its ring by giving this path to its client as Config.File.
	file := s.path("b", "node", "ringward-ring.json")
	offline := ringtest.Dial(t, client.Config{Endpoints: []string{s.url()}, Ring: "kv", File: file})
	for i := range 8 {
		owner, _ := offline.Owner(fmt.Sprint("k", i))
		require.Regexp(t, fmt.Sprintf(`k%d\s+%s\s+%s`, i, owner.ID, owner.Addr), owners)
	}
	require.NoError(t, offline.Close())

	// The backup is from before b joined, so only the file knows where half the keys are.
	s.run(s.today, append([]string{"restore", "rings.backup", "--yes", "--ring-file", file}, s.store...)...)
	s.serve(s.today)
	f.join(s.released, "a")
	f.join(s.today, "b")
	f.audit(w)
}
