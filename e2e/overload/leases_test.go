package overload

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// timeRenewals renews a lease of a small ring, every other time with a report that
// must be stored. The function that it returns ends that, and logs the slowest of each.
func (s *site) timeRenewals() (stop func()) {
	ringtest.Create(s.t, s.admin, "timing", change.Settings{Handoff: ring.Exclusive, Partitions: 16})
	held, err := s.admin.Grant(s.t.Context(), "timing", "n", lease.Claim{Stateless: true}, 0)
	require.NoError(s.t, err)
	ctx, cancel := context.WithCancel(s.t.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		var slowest [2]time.Duration
		for i, tick := 1, time.Tick(50*time.Millisecond); ctx.Err() == nil; i++ {
			<-tick
			sent := time.Now()
			_, err := s.admin.Renew(ctx, "timing", "n", admin.Renewal{Lease: held.ID, Report: lease.Report{Progress: uint64(i / 2)}})
			if ctx.Err() != nil || !assert.NoError(s.t, err) {
				break
			}
			slowest[i%2] = max(slowest[i%2], time.Since(sent).Round(time.Millisecond))
		}
		s.t.Logf("slowest renewal %s; with a report to store %s", slowest[1], slowest[0])
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

func TestRenewalsGoOnBesideALargeTransition(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *site{"embedded": open, "external": openExternal} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			defer s.timeRenewals()()
			s.createTokens("large", mostRanges.replicas)
			join, ids := mostRanges.members("n")
			for _, batch := range []change.Batch{{Join: join}, {Leave: ids[len(ids)/4:]}} {
				_, err := s.admin.Run(t.Context(), "large", batch)
				require.NoError(t, err)
			}
			s.requireUnharmed(t)
		})
	}
}

// With two nodes, each has a part in nearly every range of a transition.
func TestSixtyFourRenewalsWithTheLongestDuties(t *testing.T) {
	s := open(t)
	settings := change.Settings{Placement: ring.Tokens, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Hour))}}
	ringtest.Create(t, s.admin, "large", settings)
	join, ids := shape{nodes: 2, replicas: 1}.members("n")
	var renewals []request
	for _, id := range ids {
		held, err := s.admin.Grant(t.Context(), "large", id, lease.Claim{Storage: id}, 0)
		require.NoError(t, err)
		renewals = append(renewals, request{method: http.MethodPut, path: fmt.Sprintf("rings/large/nodes/%s/lease/%s", id, held.ID)})
	}
	_, err := s.admin.Run(t.Context(), "large", change.Batch{Join: join})
	require.NoError(t, err)
	_, err = s.admin.Submit(t.Context(), "large", change.Batch{Leave: ids[:1]}, 0)
	require.NoError(t, err)
	s.process.Expect(`ring=large epoch=\d+ phase=announce`)

	s.resetPeak()
	defer s.timeRenewals()()
	s.storm(t, func(i int) request { return renewals[i%2] })
}

// Each epoch of a transition has a snapshot of its own.
func TestWatchesStartWhileMostRangesMove(t *testing.T) {
	s := open(t)
	r := s.build(mostRanges)
	defer s.timeRenewals()()
	moving, moved := context.WithCancel(t.Context())
	var count tally
	var watchers sync.WaitGroup
	for range 64 {
		watchers.Go(func() {
			for moving.Err() == nil {
				s.send(moving, t, r.watch(), &count)
			}
		})
	}
	_, err := s.admin.Run(t.Context(), r.name(), r.shrink())
	assert.Eventually(t, func() bool { return count.served.Load() > 0 }, ringtest.Patience, 10*time.Millisecond, "no watch was served")
	moved()
	watchers.Wait()
	require.NoError(t, err)
	t.Logf("peak %d MiB; %s", s.peakMiB(), &count)
	s.requireUnharmed(t)
}
