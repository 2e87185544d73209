package transition

import (
	"time"

	"github.com/ringward/ringward/ring/lease"
)

// Lapse is what one coordinator knows of a lease that etcd has dropped without
// its holder's release. etcd can do that just after a renewal, so the holder may
// go on serving. The times are on that coordinator's own clock.
type Lapse struct {
	// Noticed is when the coordinator first saw that etcd had dropped the lease.
	// No coordinator answers a renewal that is sent after that, unless it has
	// first put the lease back.
	Noticed time.Time
	// Renewed is when the last renewal arrived. It is zero unless the coordinator
	// is certain that no other has answered one.
	Renewed time.Time
}

// End returns when the lease ends: its ttl after the last renewal that any
// coordinator may have answered. Until then it stays in the State, where it
// holds up all that any other lease does.
func (lapse Lapse) End(l lease.Lease) time.Time {
	lastRenewal := lapse.Renewed
	if lastRenewal.IsZero() {
		lastRenewal = lapse.Noticed
	}
	return lastRenewal.Add(time.Duration(l.TTL))
}
