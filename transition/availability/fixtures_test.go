package availability_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// epoch is that of every fleet, and the version of its ranges.
const epoch = 9

// fleet describes a ring whose nodes have one letter as their id. Each of the fields
// after held lists the nodes that are in that condition. The others are well.
type fleet struct {
	handoff  ring.Handoff // shared, unless set
	replicas int          // one, unless set
	phase    ring.Phase   // stable, unless set
	// ranges are equal parts, such as "abc abc>bcd". The second moves, and "-" has no owners.
	ranges string
	held   bool

	idle, stateless, joining, leaving                         string
	down, lapsed, wiped, ahead, starting, lagging, catchingUp string
}

func idsIn(letters string) []string {
	return strings.Split(strings.Trim(letters, "-"), "")
}

func (f fleet) state(t testing.TB) *transition.State {
	settings := ring.Defaults()
	settings.Handoff = cmp.Or(f.handoff, ring.Shared)
	settings.Replicas = cmp.Or(f.replicas, 1)
	d := &ring.Delta{Name: "r", UID: "u", Epoch: epoch, Phase: cmp.Or(f.phase, ring.Stable), Settings: &settings}
	if f.held {
		d.Held = 5
	}
	parts := strings.Fields(f.ranges)
	for i, part := range parts {
		owners, next, moving := strings.Cut(part, ">")
		rg := ring.Range{Span: ring.PartitionSpan(i, len(parts)), Version: epoch, Owners: idsIn(owners), Moving: moving}
		if moving {
			rg.Next = idsIn(next)
		}
		d.Ranges = append(d.Ranges, rg)
	}
	leases := map[string]lease.Lease{}
	for _, id := range idsIn("abcdefgh") {
		if !strings.Contains(f.ranges+f.idle, id) {
			continue
		}
		d.Nodes = append(d.Nodes, f.node(id))
		if settings.Leased() && !strings.Contains(f.down, id) {
			leases[id] = f.lease(id)
		}
	}
	r, err := ring.Build(d)
	require.NoError(t, err)
	s := transition.NewState(r)
	s.Leases = leases
	return s
}

func (f fleet) node(id string) ring.Node {
	n := ring.Node{ID: id, Addr: id + ":1", Weight: 1, State: ring.Active, Storage: id, Up: !strings.Contains(f.down+f.wiped+f.ahead, id)}
	if strings.Contains(f.stateless, id) {
		n.Stateless = true
		n.Storage = ""
	}
	if strings.Contains(f.joining, id) {
		n.State = ring.Joining
	}
	if strings.Contains(f.leaving, id) {
		n.State = ring.Leaving
	}
	return n
}

func (f fleet) lease(id string) lease.Lease {
	is := func(condition string) bool { return strings.Contains(condition, id) }
	n := f.node(id)
	l := lease.Lease{
		ID:     1,
		Claim:  lease.Claim{Storage: n.Storage, Stateless: n.Stateless, Repairs: is(f.catchingUp)},
		Report: lease.Report{Ack: epoch},
		Lapsed: is(f.lapsed),
	}
	switch {
	case is(f.wiped):
		l.Claim.Storage = "another"
	case is(f.ahead):
		l.Claim.DiskEpoch = 7
	case is(f.starting):
		l.Report.Ack = 0
	case is(f.lagging):
		l.Report.Ack = epoch - 1
	}
	return l
}
