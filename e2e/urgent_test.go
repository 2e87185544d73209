package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestADeadServerLosesItsKeysDuringASlowJoin(t *testing.T) {
	coordinator := ringtest.Start(t)
	markDown := change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Up: new(false)}}}}
	forceOut := change.Batch{Leave: []string{"a"}, Force: true}
	for name, c := range map[string]struct {
		placement ring.Placement
		urgent    change.Batch
	}{
		"forced": {ring.Balanced, forceOut},
		"marked": {ring.Nginx, markDown},
	} {
		t.Run(name, func(t *testing.T) {
			settings := ringtest.Timed(10 * time.Minute)
			settings.Placement = c.placement
			ringtest.Create(t, coordinator.Admin, name, settings, "a", "b", "c")
			follower := ringtest.Dial(t, client.Config{Endpoints: []string{coordinator.URL}, Ring: name})
			join, err := coordinator.Admin.Submit(ringtest.Context(t), name, ringtest.Join("d"), 0)
			require.NoError(t, err)
			ringtest.Until(t, follower, "the join's overlap", func(r *ring.Ring) bool { return r.Phase() == ring.Transfer })

			done := ringtest.Run(t, coordinator.Admin, name, c.urgent)
			r := ringtest.Until(t, follower, "the join to start again", func(r *ring.Ring) bool {
				return r.Epoch() > done.Epoch && r.Phase() == ring.Transfer
			})
			for rg := range r.All() {
				require.NotContains(t, rg.Writers(r.Phase()), "a")
			}
			if c.placement == ring.Nginx {
				config, err := adopt.Export(r, adopt.Nginx, adopt.ExportOptions{Key: "$uri"})
				require.NoError(t, err)
				require.Regexp(t, `a\.test:80.* down;`, string(config))
			}

			ringtest.Run(t, coordinator.Admin, name, change.Batch{Settings: &change.Tuning{Overlap: new(ring.Duration(0))}})
			join, err = coordinator.Admin.Await(ringtest.Context(t), name, join)
			require.NoError(t, err)
			require.Equal(t, change.Done, join.State)
		})
	}
}
