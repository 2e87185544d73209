package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// The copy is stuck for a real 20 s. The page is opened under a proxy's prefix.
func TestHeldUpMeansNoProgress(t *testing.T) {
	needChromium(t)
	f := startFleet(t, ringtest.IDs(3)...)
	f.grant("n4")
	// Nodes may say nothing for half of lease_ttl. The leases that they have keep their own.
	ringtest.Create(t, f.Admin, "store", change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Second))}})
	for _, id := range []string{"n4", "never-starts"} {
		_, err := f.Admin.Submit(ringtest.Context(t), "store", ringtest.Join(id), 0)
		require.NoError(t, err)
	}
	f.acknowledge(ring.Announce)
	epoch := f.acknowledge(ring.Transfer)
	t.Parallel() // only now, so that the 20 s pass while other tests run

	front := startProxy(t, f.URL)
	front.serve(http.StripPrefix("/under/a/prefix", front.forward))
	p := open(t, front.URL+"/under/a/prefix", "")
	for port := range 3 {
		failure := fmt.Sprintf("read from port %d: reset", 40000+port)
		f.report("n4", lease.Report{Ack: epoch, Error: failure})
		p.see("#activity", failure)
	}
	p.see("#headline", "Held up in transfer: join n4")
	assert.Regexp(t, `no progress for (\d\ds|\dm)`, p.text("#activity"))
	p.see("#activity", "Cannot start")

	// The phase is as old as before, and now the copy is healthy.
	var copied uint64
	ringtest.Eventually(t, "the page to see progress", func() bool {
		copied++
		f.report("n4", lease.Report{Ack: epoch, Progress: copied})
		return !strings.Contains(p.text("#activity"), "Held up")
	})
}
