package call

import (
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// downPatience is how long a call waits for an owner that is down, before it asks
// anyway. A node that is closed lets its listener go well within that time.
const downPatience = 2 * time.Second

// downOwner keeps one call away from an owner that the ring has down. That owner
// serves nothing, and may be about to close its listener. A write that met it then
// would be left in doubt.
//
// The ring may be wrong, as when the owner is back and no coordinator leads. So the
// call holds back only for a while, and only while its client hears of new epochs.
type downOwner struct {
	// since is when the call first found the owner down, or zero while it is up.
	since time.Time
}

// holdBack returns a refusal if the request is not to be sent yet.
func (d *downOwner) holdBack(c *client.Client, r *ring.Ring, id string) error {
	owner, _ := r.Node(id)
	if owner.Up {
		d.since = time.Time{}
		return nil
	}
	if d.since.IsZero() {
		d.since = time.Now()
	}
	if time.Since(d.since) >= downPatience || !c.Status().Connected {
		return nil
	}
	return &guard.Refusal{Reason: "node " + id + " is down"}
}
