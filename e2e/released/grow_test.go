//go:build unix

package released_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

func TestAReleasedDataDirectoryGrowsToThreeMembers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.released)
	f := newKVFleet(s, "--handoff exclusive --lease-ttl 30s")
	f.join(s.released, "a", "b")
	w := f.traffic("", f.nodes["a"].addr)
	history := s.operate("history kv --json")
	before := s.ring("kv")

	c := membertest.New(t)
	first, second, third := c.Members[0], c.Members[1], c.Members[2]
	first.DataDir, first.URL, first.Admin = s.path("data"), s.url(), ringtest.Admin(t, s.url())
	second.Start()
	s.stopCoordinator()
	first.Start()
	first.AwaitServing()
	second.Expect(`run 'ringward cluster add ` + second.Peer)
	first.MustRun("cluster", "add", second.Peer, third.Peer)
	third.Start()
	c.AwaitOK()

	f.awaitWrites(w)
	f.audit(w)
	require.Zero(t, w.Stats().Failed, w.Stats().Failure)
	require.Equal(t, before, s.ring("kv"))
	for _, n := range f.nodes {
		require.NotContains(t, n.Output(), "lease has ended")
	}

	first.Stop()

	require.JSONEq(t, history, s.operate("history kv --json --server "+third.URL))
	_, complaint, err := s.try(s.released, "", "serve", "--listen", addrtest.Free(t), "--data-dir", first.DataDir)
	require.Error(t, err, "the released version would take itself for the only writer")
	require.Contains(t, complaint, "not a directory")
}
