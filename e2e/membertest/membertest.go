// Package membertest is for tests: coordinators in processes of their own, which
// are the members of an embedded cluster.
package membertest

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

// Cluster is three members, sorted by peer address. So the first is the founder.
type Cluster struct {
	Members []*Member
	t       testing.TB
}

// Member is one coordinator. Its command line is the same at every start.
type Member struct {
	// Process is nil until the member has been started.
	*processtest.Process
	Peer, URL, DataDir string
	// Flags are added to the command line.
	Flags []string
	// Admin calls only this member.
	Admin *admin.Client

	cluster *Cluster
}

// New chooses addresses and empty directories, and starts nothing.
func New(t testing.TB) *Cluster {
	c := &Cluster{t: t}
	for range 3 {
		m := &Member{Peer: addrtest.Free(t), URL: "http://" + addrtest.Free(t), DataDir: t.TempDir(), cluster: c}
		m.Admin = ringtest.Admin(t, m.URL)
		c.Members = append(c.Members, m)
	}
	slices.SortFunc(c.Members, func(a, b *Member) int { return strings.Compare(a.Peer, b.Peer) })
	return c
}

// Start starts every member, and waits until all is well.
func (c *Cluster) Start() *Cluster {
	c.t.Helper()
	for _, m := range c.Members {
		m.Start()
	}
	c.AwaitOK()
	return c
}

// URLs returns those of the members, but for some.
func (c *Cluster) URLs(except ...*Member) []string {
	var urls []string
	for _, m := range c.Members {
		if !slices.Contains(except, m) {
			urls = append(urls, m.URL)
		}
	}
	return urls
}

// AwaitOK waits until each member says that all is well, and returns the leader.
func (c *Cluster) AwaitOK() (leader *Member) {
	c.t.Helper()
	for _, m := range c.Members {
		m.Await("all to be well", func(view wire.Cluster) bool {
			i := slices.IndexFunc(view.Members, func(m wire.ClusterMember) bool { return m.Leader })
			if view.State != wire.ClusterOK || i < 0 {
				return false
			}
			leader = c.Members[i]
			return true
		})
	}
	return leader
}

// Await waits until the member's view of the cluster meets a condition, and returns that view.
func (m *Member) Await(what string, holds func(wire.Cluster) bool) (view wire.Cluster) {
	t := m.cluster.t
	t.Helper()
	ringtest.Eventually(t, what, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		var err error
		view, err = m.Admin.Cluster(ctx)
		if err == nil && holds(view) {
			return true
		}
		time.Sleep(100 * time.Millisecond) // each call makes the member call all others
		return false
	})
	return view
}

// Start starts the member's process, and does not wait for it to serve.
func (m *Member) Start() {
	var peers []string
	for _, other := range m.cluster.Members {
		peers = append(peers, other.Peer)
	}
	_, listen, _ := strings.Cut(m.URL, "://")
	args := []string{"serve", "--listen", listen, "--data-dir", m.DataDir, "--peer", m.Peer, "--cluster", strings.Join(peers, ",")}
	m.Process = processtest.Spawn(m.cluster.t, processtest.Ringward(m.cluster.t), append(args, m.Flags...)...)
}

// AwaitServing waits until the process has opened its API.
func (m *Member) AwaitServing() { m.Expect(`msg=serving`) }

// Stop stops the member cleanly.
func (m *Member) Stop() {
	m.Signal(syscall.SIGTERM)
	require.Zero(m.cluster.t, m.Wait())
}

// LoseDisk kills the member and empties its data directory.
func (m *Member) LoseDisk() {
	m.Kill()
	require.NoError(m.cluster.t, os.RemoveAll(m.DataDir))
}

// Run runs a ringward command to its end, with this member as its coordinator and
// with its data directory. It returns all that the command printed.
func (m *Member) Run(args ...string) (string, error) {
	cmd := exec.CommandContext(ringtest.Context(m.cluster.t), processtest.Ringward(m.cluster.t), args...)
	cmd.Env = append(os.Environ(), "RINGWARD_SERVER="+m.URL, "RINGWARD_DATA_DIR="+m.DataDir)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// MustRun is Run for a command that must succeed.
func (m *Member) MustRun(args ...string) string {
	m.cluster.t.Helper()
	out, err := m.Run(args...)
	require.NoError(m.cluster.t, err, out)
	return out
}

// MustRefuse is Run for a command that must fail, and say something.
func (m *Member) MustRefuse(says string, args ...string) {
	m.cluster.t.Helper()
	out, err := m.Run(args...)
	require.Error(m.cluster.t, err, out)
	require.Contains(m.cluster.t, out, says)
}
