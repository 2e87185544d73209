//go:build unix

package members

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/e2e/processtest"
)

// startOnlyMember makes a lone coordinator's data that of a member, and starts that.
func startOnlyMember(t *testing.T, m *membertest.Member) {
	lone := processtest.Serve(t)
	lone.Signal(syscall.SIGTERM)
	require.Zero(t, lone.Wait())
	m.DataDir = lone.DataDir
	m.Start()
	m.AwaitServing()
}

func copyOf(t *testing.T, dir string) string {
	to := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// requireRefusal starts a member, and requires that it exits before it serves.
func requireRefusal(t *testing.T, m *membertest.Member, says string) {
	t.Helper()
	m.Start()
	require.Contains(t, m.Expect(`msg=serving|ringward: .*`)[0], says)
	require.Equal(t, 1, m.Wait())
}

func TestACopyOfTheOnlyMemberStartsNoSecondCluster(t *testing.T) {
	t.Parallel()
	c := membertest.New(t)
	first, second, third := c.Members[0], c.Members[1], c.Members[2]
	startOnlyMember(t, first)
	join(t, first, "a")
	first.Stop()
	old := copyOf(t, first.DataDir)

	second.DataDir = copyOf(t, old)
	requireRefusal(t, second, "belongs to the member at "+first.Peer)
	second.LoseDisk()
	for _, m := range c.Members {
		m.Start()
	}
	first.AwaitServing()
	first.MustRun("cluster", "add", second.Peer, third.Peer)
	c.AwaitOK()
	join(t, first, "b")

	// The first member's disk is rolled back to before the cluster grew.
	first.Stop()
	first.DataDir = old
	requireRefusal(t, first, "they would be two clusters")

	// While the others are away it cannot know. It stops when they are back.
	second.Stop()
	third.Stop()
	first.Start()
	first.AwaitServing()
	second.Start()
	third.Start()
	first.Expect(`they would be two clusters`)
	require.Equal(t, 1, first.Wait())

	// If it does not look for them, they do not count it as up.
	first.Process = processtest.Spawn(t, processtest.Ringward(t), "serve", "--listen", "127.0.0.1:0", "--data-dir", old, "--peer", first.Peer)
	first.AwaitServing()
	second.AwaitServing()
	view := second.Await("an answer", func(wire.Cluster) bool { return true })
	require.False(t, view.Members[0].Up)
	require.Contains(t, view.Members[0].Problem, "has other data")

	first.LoseDisk()
	first.Start()
	followAdvice(t, second, first.Expect(`this member has lost its data.*`)[0])
	c.AwaitOK()
	requireNodes(t, c, "a", "b")
}

func TestTwoThatEachRanAloneAreNotStartedTogether(t *testing.T) {
	t.Parallel()
	c := membertest.New(t)
	first, second := c.Members[0], c.Members[1]
	startOnlyMember(t, first)
	first.Stop()
	startOnlyMember(t, second)
	requireRefusal(t, first, "they would be two clusters")
}

func TestARemovedMemberDoesNotStopTheLastOne(t *testing.T) {
	t.Parallel()
	c := membertest.New(t).Start()
	last, second, unaware := c.Members[0], c.Members[1], c.Members[2]
	unaware.Stop()
	last.MustRun("cluster", "remove", unaware.Peer)
	last.MustRun("cluster", "remove", second.Peer)
	second.Kill()
	last.Stop()
	unaware.Start()
	unaware.Expect(`has yet to catch up with a quorum`)
	last.Start()
	last.AwaitServing()
	unaware.Expect(`this member was removed`)
	join(t, last, "a")
}
