//go:build unix

package members

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/internal/addrtest"
)

// followAdvice runs, through a member, each ringward command that a text quotes.
func followAdvice(t *testing.T, through *membertest.Member, advice string) {
	t.Helper()
	commands := regexp.MustCompile(`'ringward ([^']+)'`).FindAllStringSubmatch(advice, -1)
	require.NotEmpty(t, commands, advice)
	for _, command := range commands {
		through.MustRun(strings.Fields(command[1])...)
	}
}

func TestReplacingAndRemovingMembers(t *testing.T) {
	t.Parallel()
	c := membertest.New(t).Start()
	founder, second, third := c.Members[0], c.Members[1], c.Members[2]
	join(t, founder, "a")

	founder.LoseDisk()
	founder.Start()
	advice := founder.Expect(`this member has lost its data.*`)[0]
	require.Contains(t, second.MustRun("cluster", "list"), founder.Peer+": it has lost its data")
	join(t, second, "b")
	second.MustRefuse("has lost its data", "cluster", "add", founder.Peer)
	second.MustRefuse("only 1 of 2 members would be up", "cluster", "remove", third.Peer)
	second.MustRefuse("no member has the peer address", "cluster", "remove", addrtest.Free(t))
	second.MustRefuse("need certificates", "cluster", "add", "member.test:7401")
	second.MustRefuse("is not HOST:PORT", "cluster", "add", "127.0.0.1")
	followAdvice(t, second, advice)
	leader := c.AwaitOK()
	requireNodes(t, c, "a", "b")

	// The leader is asked to remove itself.
	leader.MustRun("cluster", "remove", leader.Peer)
	require.Equal(t, 1, leader.Wait())
	require.Contains(t, leader.Output(), "this member was removed from its cluster")
	other := second
	if leader == second {
		other = third
	}
	join(t, other, "c")
	leader.Start()
	require.Equal(t, 1, leader.Wait())
	advice = leader.Expect(`this member was removed.*empty the data directory.*`)[0]
	leader.MustRefuse("belongs to a member of a cluster", "serve", "--listen", addrtest.Free(t))
	leader.MustRefuse("belongs to the member at", "serve", "--listen", addrtest.Free(t), "--peer", addrtest.Free(t))
	leader.LoseDisk()
	leader.Start()
	followAdvice(t, other, advice)
	c.AwaitOK()
	requireNodes(t, c, "a", "b", "c")
}

func TestRecoveryFromALostMajority(t *testing.T) {
	t.Parallel()
	c := membertest.New(t).Start()
	lost, forgotten, survivor := c.Members[0], c.Members[1], c.Members[2]
	join(t, survivor, "a")
	survivor.Stop()
	// The survivor misses these epochs, and they must not be used again.
	newest := join(t, lost, "b")
	forgotten.Kill()
	lost.LoseDisk()
	keptDisk := forgotten.DataDir
	forgotten.DataDir = t.TempDir()

	// Two empty members are a majority, and yet found no cluster.
	lost.Start()
	forgotten.Start()
	lost.Expect(survivor.Peer + ` does not answer, and may have the cluster's data`)
	survivor.Start()
	lost.Expect(survivor.Peer + ` has a cluster's data but no quorum`)
	backup := filepath.Join(t.TempDir(), "rings.backup")
	survivor.MustRefuse("in use by another ringward process", "cluster", "salvage", backup)
	survivor.Kill()
	require.Contains(t, survivor.MustRun("cluster", "salvage", backup), "saved 1 ring")
	survivor.MustRefuse("does not exist yet", "cluster", "salvage", backup)
	survivor.MustRun("restore", backup, "--yes")

	// While an old member runs, the restored data would be a second cluster.
	forgotten.Kill()
	emptyDisk := forgotten.DataDir
	forgotten.DataDir = keptDisk
	forgotten.Start()
	forgotten.Expect(`has yet to catch up with a quorum`)
	survivor.Start()
	require.Equal(t, 1, survivor.Wait())
	require.Contains(t, survivor.Output(), "they would be two clusters")

	// An old member that comes back later stops.
	forgotten.Kill()
	survivor.Start()
	survivor.AwaitServing()
	forgotten.Start()
	require.Equal(t, 1, forgotten.Wait())
	require.Contains(t, forgotten.Output(), "a backup was restored at "+survivor.Peer)

	forgotten.DataDir = emptyDisk
	forgotten.Start()
	survivor.MustRun("cluster", "add", lost.Peer, forgotten.Peer)
	c.AwaitOK()
	requireNodes(t, c, "a")
	restored := answered(t, func(ctx context.Context) (wire.Ring, error) { return lost.Admin.Ring(ctx, name) })
	require.Greater(t, restored.Epoch, newest)
}
