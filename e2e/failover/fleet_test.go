//go:build unix

// Package failover_test runs stateless workers as real processes, and kills, pauses,
// closes and starts them with no operator to help.
package failover_test

import (
	"flag"
	"testing"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const (
	name           = "workers"
	counterProgram = "github.com/ringward/ringward/examples/counter"
	partitions     = 512
)

var (
	duration = flag.Duration("duration", 0, "go on for this long, with the default lease_ttl and with fifty workers")
	seed     = flag.Uint64("seed", 1, "chooses the faults, though not their timing")
)

func TestMain(m *testing.M) {
	processtest.SetParallel(8) // the tests mostly wait for leases to end
	processtest.Main(m)
}

// fleet is a coordinator and the workers of an exclusive ring.
type fleet struct {
	t           testing.TB
	coordinator *processtest.Coordinator
	admin       *admin.Client
	client      *client.Client
	ttl         time.Duration
	workers     map[string]*processtest.Process
}

// newFleet starts workers, and waits until all are members. The ring has the default
// lease_ttl if ttl is zero.
func newFleet(t testing.TB, ttl time.Duration, ids ...string) *fleet {
	f := &fleet{t: t, coordinator: processtest.Serve(t), workers: map[string]*processtest.Process{}}
	f.admin = ringtest.Admin(t, f.coordinator.URL)
	settings := change.Settings{Handoff: ring.Exclusive, Partitions: partitions}
	if ttl != 0 {
		settings.LeaseTTL = new(ring.Duration(ttl))
	}
	ringtest.Create(t, f.admin, name, settings)
	f.client = ringtest.Dial(t, f.clientConfig())
	f.ttl = time.Duration(f.client.Ring().Settings().LeaseTTL)
	for _, id := range ids {
		f.start(id)
	}
	f.untilOwners(ids...)
	return f
}

// leaseForTest is short, unless the test is to run for long.
func leaseForTest() time.Duration {
	if *duration != 0 {
		return 0
	}
	return time.Second
}

func (f *fleet) clientConfig() client.Config {
	return client.Config{Endpoints: []string{f.coordinator.URL}, Ring: name}
}

// start starts a worker at a new address, and does not wait for it.
func (f *fleet) start(id string, flags ...string) {
	args := append([]string{"--server", f.coordinator.URL, "--ring", name, "--id", id, "--listen", addrtest.Loopback()}, flags...)
	f.workers[id] = processtest.Spawn(f.t, processtest.Build(f.t, counterProgram), args...)
}

// untilOwners waits for a stable ring whose members are exactly these, all up and with ranges.
func (f *fleet) untilOwners(ids ...string) *ring.Ring {
	f.t.Helper()
	return ringtest.Until(f.t, f.client, "the owners to be "+change.Some(ids), func(r *ring.Ring) bool {
		for _, id := range ids {
			n, _ := r.Node(id)
			if !n.Up || r.Share(id) == 0 {
				return false
			}
		}
		return r.Phase() == ring.Stable && r.NumNodes() == len(ids)
	})
}
