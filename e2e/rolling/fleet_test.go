//go:build unix

// Package rolling_test restarts and replaces whole fleets of real processes under
// traffic, with default settings, by the steps that docs/fleet.md gives.
package rolling_test

import (
	"context"
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

const name = "fleet"

var fleetSize = flag.Int("nodes", 3, "how many nodes each fleet has")

func TestMain(m *testing.M) { processtest.Main(m) }

// service is a kind of node, and the traffic that it takes.
type service struct {
	program   string
	keepsData bool
	// onlyCopy says that no other node has its data, so its keys wait while it restarts.
	onlyCopy bool
	// ringFlags are for ringward ring create.
	ringFlags []string
	traffic   func(*testing.T, *client.Client) traffic
}

// fleet is a coordinator and the nodes of one ring, each in a process.
type fleet struct {
	service
	t           *testing.T
	coordinator *processtest.Coordinator
	client      *client.Client
	dir         string
	processes   map[string]*processtest.Process
	addrs       map[string]string
}

func newFleet(t *testing.T, s service) *fleet {
	f := &fleet{
		service:     s,
		t:           t,
		coordinator: processtest.Serve(t),
		dir:         t.TempDir(),
		processes:   map[string]*processtest.Process{},
		addrs:       map[string]string{},
	}
	f.ringward(slices.Concat([]string{"ring", "create", name}, s.ringFlags)...)
	f.client = ringtest.Dial(t, client.Config{Endpoints: []string{f.coordinator.URL}, Ring: name})
	return f
}

// ringward runs a command, which must succeed.
func (f *fleet) ringward(args ...string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*ringtest.Patience)
	defer cancel()
	out, err := exec.CommandContext(ctx, processtest.Ringward(f.t), append(args, "--server", f.coordinator.URL)...).CombinedOutput()
	require.NoError(f.t, err, "ringward %v: %s", args, out)
}

// start starts a node, at the address that it had if it has run before.
func (f *fleet) start(id string) {
	f.t.Helper()
	if f.addrs[id] == "" {
		f.addrs[id] = addrtest.Loopback()
	}
	args := []string{"--server", f.coordinator.URL, "--ring", name, "--id", id, "--listen", f.addrs[id]}
	if f.keepsData {
		args = append(args, "--dir", filepath.Join(f.dir, id))
	}
	f.processes[id] = processtest.Spawn(f.t, processtest.Build(f.t, f.program), args...)
	f.addrs[id] = f.processes[id].Expect(`serving .*addr=(\S+)\n`)[1]
}

// stop sends nodes SIGTERM together, and requires that they exit cleanly.
func (f *fleet) stop(ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		f.processes[id].Signal(syscall.SIGTERM)
	}
	for _, id := range ids {
		require.Zero(f.t, f.processes[id].Wait(), f.processes[id].Output())
	}
}

// untilReady waits until the nodes are members that are up, and have joined.
func (f *fleet) untilReady(ids ...string) *ring.Ring {
	f.t.Helper()
	latest, err := ringtest.Admin(f.t, f.coordinator.URL).Ring(f.t.Context(), name)
	require.NoError(f.t, err)
	return ringtest.Until(f.t, f.client, "the nodes to be ready", func(r *ring.Ring) bool {
		notReady := func(id string) bool {
			n, _ := r.Node(id)
			return !n.Up || n.State != ring.Active
		}
		return r.Epoch() >= latest.Epoch && r.Phase() == ring.Stable && !slices.ContainsFunc(ids, notReady)
	})
}
