package node_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestPlannedChangesFailNoRequest(t *testing.T) {
	t.Parallel()
	for _, settings := range []change.Settings{shared(1), shared(3), {Replicas: 2, Placement: ring.Tokens, VNodes: 8}, exclusive()} {
		t.Run(string(settings.Handoff)+string(settings.Placement)+strconv.Itoa(settings.Replicas), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, settings)
			ids := []string{"a", "b", "c", "d", "e"}
			replicas := max(settings.Replicas, 1)
			members := f.join(ids[:lease.Majority(replicas)]...) // the fewest that take writes
			f.fill()
			stop := f.traffic()
			members = append(members, f.join(ids[len(members):]...)...)
			for i, m := range members[:4] {
				if len(ids)-i == replicas {
					replicas--
					f.run(change.Batch{Replicas: replicas})
				}
				require.NoError(t, m.Leave(f.ctx))
				require.Empty(t, m.store.all(), "a node that has left has dropped its data")
				f.latest()
				if settings.Handoff != ring.Exclusive { // there, a write that meets a closing connection has an unknown outcome
					m.stop()
				}
			}
			stop()
			f.requireFilled()
			require.ErrorContains(t, members[4].Leave(f.ctx), "last member that keeps data")
			f.run(change.Batch{Leave: []string{"e"}, Force: true})
			f.latest()
			_, err := f.do("0", guard.Read, 0)
			require.ErrorIs(t, err, call.ErrNoMembers)
		})
	}
}

// withoutPolls keeps a node from catching up, so that only reads repair it.
type withoutPolls struct{}

func (withoutPolls) RoundTrip(r *http.Request) (*http.Response, error) {
	if path.Base(r.URL.Path) == "poll" {
		return nil, errors.New("no polls")
	}
	return http.DefaultTransport.RoundTrip(r)
}

func TestAPausedReplicaSlowsNothingAndIsRepaired(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	f.join("a", "b")
	config := f.config("c")
	config.PeerClient = &http.Client{Transport: withoutPolls{}}
	c := f.startReady(config)
	f.latest()
	resume := make(chan struct{})
	c.duringRequest.Store(new(func(*http.Request) { <-resume; panic(http.ErrAbortHandler) }))
	f.fill() // returns although c answers nothing
	f.requireFilled()
	require.Empty(t, c.store.all())
	c.duringRequest.Store(nil)
	close(resume)
	ringtest.Eventually(t, "reads repair c", func() bool { f.requireFilled(); return len(c.store.all()) == keys })
}

func TestConcurrentWritesOfOneWriterHaveDistinctStamps(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	f.join("a", "b", "c")
	stamps := make([]guard.Stamp, 20)
	var writers sync.WaitGroup
	for i := range stamps {
		writers.Go(func() {
			var err error
			stamps[i], err = f.quorum.Write(f.ctx, "key", i)
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	value, stamp, err := f.quorum.Read(f.ctx, "key")
	require.NoError(t, err)
	for i := range stamps {
		require.Equal(t, i != value, stamp.After(stamps[i]), "write %d", i)
	}
}

func TestDownNodesAreRemovedFromSurvivors(t *testing.T) {
	t.Parallel()
	settings := withShortLease(shared(5))
	f := newFleet(t, settings)
	members := f.join("a", "b", "c", "d", "e")
	f.fill()
	members[0].kill()
	members[1].kill()
	f.requireFilled()
	f.untilDown("a", "b")
	f.join("f")
	f.run(change.Batch{Leave: []string{"a"}})
	f.requireFilled()
	b, _ := f.latest().Node("b")
	require.False(t, b.Up)
}

func TestAWipedNodeIsRebuilt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	c := f.join("a", "b", "c")[2]
	f.fill()
	c.stop()
	c = f.join("c")[0] // with a new directory and store
	require.Len(t, c.store.all(), keys)
}

func TestAWipedOnlyOwnerServesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	f.join("a", "b")[0].stop()
	a := f.start(f.config("a"))
	require.Equal(t, lease.Wiped, a.Standing())
	r := f.latest()
	for i := range keys {
		_, err := a.Admit(f.ctx, guard.NewTicket(r, ring.Owner{ID: "a"}, strconv.Itoa(i), guard.Read))
		require.ErrorAs(t, err, new(*guard.Refusal))
	}
	f.run(change.Batch{Replace: []change.Replacement{{Old: "a", New: change.Member{ID: "a"}}}, Force: true})
	require.NoError(t, a.Ready(f.ctx))
}

func TestAReplacementAwaitsItsJoin(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(2))
	a := f.join("a", "b")[0]
	f.fill()
	a.stop()
	config := f.config("c")
	config.AwaitJoin = true
	c := f.start(config)
	f.run(change.Batch{Replace: []change.Replacement{{Old: "a", New: change.Member{ID: "c", Fields: change.Fields{Addr: "127.0.0.1:1"}}}}})
	require.NoError(t, c.Ready(f.ctx), "the node corrects its address")
	require.Len(t, c.store.all(), keys)
}

func TestAFailedCopyIsRetriedAndNeverCounted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.join("a")[0]
	f.fill()
	var exports atomic.Int32
	a.store.afterExport.Store(new(func(context.Context) error {
		switch exports.Add(1) {
		case 1:
			return errors.New("disk\x1b[31m error")
		case 2:
			a.server.CloseClientConnections()
		}
		return nil
	}))
	f.join("b")
	require.GreaterOrEqual(t, exports.Load(), int32(3))
	f.requireFilled()
}

func TestACopyThatNeverEndsIsNamedAndAborted(t *testing.T) {
	t.Parallel()
	settings := withShortLease(shared(1))
	settings.PhaseTimeout = new(ring.Duration(3 * time.Second))
	f := newFleet(t, settings)
	a := f.join("a")[0]
	f.fill()
	a.stallExports()
	b := f.start(f.config("b"))
	require.ErrorContains(t, b.Ready(f.ctx), "transfer made no progress for 3s: node a has stalled: it sends no data to node b; node b has not finished copying")
	f.requireFilled()
	a.store.afterExport.Store(nil)
	f.join("c") // the export was cancelled, so a acknowledges again
	_, member := f.latest().Node("b")
	require.False(t, member, "an aborted join is not repeated")
}

func TestAHandoffWaitsForAdmittedRequests(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.join("a")[0]
	request, err := a.Admit(f.ctx, guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Write))
	require.NoError(t, err)
	b := f.start(f.config("b"))
	ringtest.Eventually(t, "the change waits for a alone", func() bool {
		changes, err := f.Admin.Changes(f.ctx, name, 0)
		return err == nil && len(changes) == 1 && len(changes[0].WaitingOn) == 1 &&
			changes[0].WaitingOn[0].Why == "node a has not acknowledged announce"
	})
	require.NoError(t, request.Done())
	require.NoError(t, request.Done())
	require.NoError(t, b.Ready(f.ctx))
}

func TestAStalledCallerDoesNotHoldAHandoffUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(1)))
	a := f.join("a")[0]
	body, sender, err := os.Pipe()
	require.NoError(t, err)
	ticket := guard.NewTicket(f.latest(), ring.Owner{ID: "a", Addr: a.server.URL}, "key", guard.Write)
	request, err := ticket.NewRequest(f.ctx, http.MethodPost, "/kv", io.MultiReader(strings.NewReader("{"), body))
	require.NoError(t, err)
	var caller sync.WaitGroup
	caller.Go(func() {
		if reply, err := ticket.Do(f.http, request); err == nil {
			reply.Body.Close()
		}
	})
	ringtest.Eventually(t, "the request is admitted", func() bool { return a.admitted.Load() == 1 })
	f.join("b")
	require.NoError(t, sender.Close())
	caller.Wait()
}

func TestSharedNodesServeThroughAnOutage(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(3)))
	members := f.join("a", "b", "c")
	for _, m := range members {
		m.cutOff.Store(true)
	}
	f.untilDown("a", "b", "c")
	f.Stop()
	f.fill()
	f.Restart()
	for _, m := range members {
		m.cutOff.Store(false)
	}
	f.join("d")
	f.requireFilled()
}
