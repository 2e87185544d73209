package node_test

import (
	"strconv"
	"testing"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// BenchmarkGuard is Admit and Done on one of three nodes, for many keys.
func BenchmarkGuard(b *testing.B) {
	for _, run := range []struct {
		name    string
		handoff ring.Handoff
		op      guard.Op
		// overlapping keeps another request running in each range, as on a busy node.
		overlapping bool
	}{
		{name: "shared", handoff: ring.Shared, op: guard.Read},
		{name: "shared-overlapping", handoff: ring.Shared, op: guard.Read, overlapping: true},
		{name: "shared-write", handoff: ring.Shared, op: guard.Write},
		{name: "exclusive", handoff: ring.Exclusive, op: guard.Read},
	} {
		b.Run(run.name, func(b *testing.B) {
			f := newFleet(b, change.Settings{Handoff: run.handoff})
			a := f.join("a", "b", "c")[0]
			r := f.latest()
			var tickets []guard.Ticket
			for i := 0; len(tickets) < 1024; i++ {
				key := "user:" + strconv.Itoa(i)
				if owner, _ := r.Owner(key); owner.ID == "a" {
					tickets = append(tickets, guard.NewTicket(r, owner, key, run.op))
				}
			}
			if run.overlapping {
				for _, ticket := range tickets {
					other, err := a.Admit(f.ctx, ticket)
					if err != nil {
						b.Fatal(err)
					}
					b.Cleanup(func() { _ = other.Done() })
				}
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				request, err := a.Admit(f.ctx, tickets[i%1024])
				if err == nil {
					err = request.Done()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
