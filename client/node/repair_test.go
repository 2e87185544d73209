package node_test

import (
	"context"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const defaultRows = 30_000

var rows = flag.Int("rows", defaultRows, "how many records the replicas hold in the tests of what repair costs")

// percentOfStore logs some bytes, and returns them as a share of one replica.
func percentOfStore(t *testing.T, what string, bytes int64) float64 {
	percent := 100 * float64(bytes) / float64(*rows*rowSize)
	t.Logf("%s: %d bytes, %.3f%% of %d records", what, bytes, percent, *rows)
	return percent
}

func TestCatchUpCostsWhatWasMissed(t *testing.T) {
	t.Parallel()
	for _, meanwhile := range []string{"stay up", "restart", "crash"} {
		t.Run("the others "+meanwhile, func(t *testing.T) {
			f := newFleet(t, shared(3))
			a, b, c := f.replicas(sortedStore, *rows)
			c.stop()
			missed := *rows / 1000
			f.overwrite(missed)
			for _, other := range []*replica{a, b} {
				switch meanwhile {
				case "restart":
					other.stop()
					other.start()
				case "crash":
					other.crash()
					other.start()
				}
			}
			traffic(a, b, c)
			began := time.Now()
			c.start()
			f.untilWell()
			t.Log("caught up", time.Since(began), "after it began to start")
			sent, read := traffic(a, b, c), c.exported.Load()

			require.True(t, equalReplicas(a, b, c), "it looked well before it had caught up")
			if meanwhile == "crash" {
				assert.Less(t, percentOfStore(t, "sent", sent), 3.0)
				return
			}
			assert.Less(t, percentOfStore(t, "sent", sent), 1.0)
			assert.LessOrEqual(t, read, int64(10*missed), "it must not read what it did not miss")
		})
	}
}

func TestANodeIsDegradedFromItsReturnUntilItHasCaughtUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a, b, c := f.replicas(sortedStore, 100)
	c.stop()
	f.overwrite(10)
	importing := newBlockage(t)
	c.beforeImport.Store(new(func(context.Context) { importing.wait() }))
	c.start()
	<-importing.reached
	assert.InDelta(t, 1, f.degraded(), 1e-9)
	importing.end()
	f.untilWell()
	require.True(t, equalReplicas(a, b, c))
}

func TestAReplicaThatStaysUpFetchesTheWritesItMissed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a, b, c := f.replicas(shuffledStore, 1000)
	c.failsWrites.Store(true)
	f.overwrite(20)

	// A caller of the first release puts no stamp in its tickets. This one also dies half way.
	r := f.latest()
	for _, to := range []*replica{a, b} {
		ticket := guard.NewTicket(r, ring.Owner{ID: to.config.ID}, "unstamped", guard.Write)
		request, err := to.node.Admit(f.ctx, ticket)
		require.NoError(t, err)
		to.merge(row{request.Hash, guard.NewStamp(1, 1, 1), 7})
		require.NoError(t, request.Done())
	}
	ringtest.Eventually(t, "c to have every write", func() bool { return equalReplicas(a, b, c) })
	assert.Less(t, c.exported.Load(), int64(200))
}

func TestMissedWritesOutliveTheReplicasThatRememberedThem(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	_, _, c := f.replicas(sortedStore, 100)
	c.stop()
	f.overwrite(5)
	var successors []*replica
	for _, old := range []string{"a", "b"} {
		next := f.newReplica(old+"2", sortedStore)
		next.config.AwaitJoin = true
		next.listen()
		member := change.Member{ID: next.config.ID, Fields: change.Fields{Addr: next.config.Addr}}
		f.run(change.Batch{Replace: []change.Replacement{{Old: old, New: member}}})
		successors = append(successors, next)
	}
	c.start()
	f.untilWell()
	require.True(t, equalReplicas(c, successors...))
}

func TestComparingReplicasThatAgreeSendsNextToNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range []storeKind{sortedStore, digestingStore} {
		t.Run(string(kind), func(t *testing.T) {
			f := newFleet(t, shared(3))
			a, b, c := f.replicas(kind, *rows)
			traffic(a, b, c)
			repair, err := f.Admin.Repair(f.ctx, name)
			require.NoError(t, err)
			t.Log("took", repair.Ended.Sub(repair.Asked))
			percent := percentOfStore(t, "sent for all six comparisons", traffic(a, b, c))
			assert.Less(t, percent/6, 0.1)
			if *rows >= 100_000 { // each comparison has a fixed cost, which shows in a smaller store
				assert.Less(t, percent, 0.1)
			}
		})
	}
}

func TestARepairMakesDamagedReplicasEqual(t *testing.T) {
	t.Parallel()
	for _, kind := range []storeKind{sortedStore, shuffledStore, digestingStore} {
		t.Run(string(kind), func(t *testing.T) {
			f := newFleet(t, shared(3))
			a, b, c := f.replicas(kind, *rows/3)
			// c is rolled back, b loses a stretch, and only c has one record.
			for i, r := range a.all() {
				if i%1000 == 0 {
					r.stamp = guard.NewStamp(2, 0, 0)
					a.merge(r)
					b.merge(r)
				}
			}
			c.merge(row{hash: 5, stamp: guard.NewStamp(1, 0, 0)})
			want := slices.Insert(a.all(), 0, c.get(5))
			require.NoError(t, b.Delete(f.ctx, ring.Spans{ring.PartitionSpan(7, 100)}))

			repair, err := f.Admin.Repair(f.ctx, name, "c")
			require.NoError(t, err)
			require.True(t, slices.Equal(want, a.all()) && equalReplicas(a, b, c))
			assert.InDelta(t, 1, repair.Done, 0)
			assert.Len(t, repair.Nodes, 3)
			t.Logf("%d bytes received, with %d records", repair.Bytes, len(want))
			if kind != shuffledStore {
				assert.Less(t, repair.Bytes, uint64(len(want)*rowSize/4))
			}
		})
	}
}

func TestARepairSaysWhatItCouldNotMend(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a, _, c := f.replicas(sortedStore, 1000)
	stop := f.traffic()
	_, err := f.Admin.Repair(f.ctx, name)
	require.NoError(t, err, "writes that are on their way are no damage")
	stop()

	damaged := a.get(f.latest().Hash("7"))
	damaged.value++
	require.NoError(t, a.Delete(f.ctx, ring.Spans{{First: damaged.hash, Last: damaged.hash}}))
	a.merge(damaged)
	repair, err := f.Admin.Repair(f.ctx, name)
	require.ErrorContains(t, err, "node a still differs from")
	assert.Equal(t, change.RepairIncomplete, repair.State)
	assert.Contains(t, repair.Nodes[1].Problem, "still differs from a")

	c.stop()
	f.untilDown("c")
	repair, _ = f.Admin.Repair(f.ctx, name)
	assert.Equal(t, change.RepairIncomplete, repair.State)
	assert.Contains(t, repair.Nodes[0].Problem, "was not compared with c, which is down")
}

func TestARepairGivesUpOnAStoreThatHangs(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	members := f.join("a", "b", "c")
	f.fill()
	f.untilWell()
	f.run(change.Batch{Settings: &change.Tuning{PhaseTimeout: new(ring.Duration(2 * time.Second))}})
	members[1].stallExports()
	repair, err := f.Admin.Repair(f.ctx, name)
	require.ErrorContains(t, err, "has done nothing for 2s")
	assert.Equal(t, change.RepairIncomplete, repair.State)
}

func TestReplicasAreComparedInTheBackground(t *testing.T) {
	t.Parallel()
	settings := shared(3)
	settings.RepairEvery = new(ring.Duration(time.Second))
	f := newFleet(t, settings)
	a, b, c := f.replicas(sortedStore, 1000)
	require.NoError(t, c.Delete(f.ctx, ring.Spans{ring.PartitionSpan(1, 3)}))
	ringtest.Eventually(t, "c to be whole again", func() bool { return equalReplicas(a, b, c) })
	assert.Len(t, c.all(), 1000)
}

func TestARepairIsHeldToCopyRateAndHoldsUpNoMove(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a, b, c := f.replicas(sortedStore, 10_000)
	require.NoError(t, c.Delete(f.ctx, ring.Spans{ring.Everything}))
	_, err := f.Admin.PutRing(f.ctx, name, change.Settings{Tuning: change.Tuning{Pacing: change.Pacing{CopyRate: new(ring.MinCopyRate)}}})
	require.NoError(t, err)
	began := time.Now()
	repair, err := f.Admin.StartRepair(f.ctx, name)
	require.NoError(t, err)
	ringtest.Eventually(t, "c to get some records", func() bool { return len(c.all()) > 3 })
	got := len(c.all()) * rowSize
	assert.Less(t, float64(got), float64(ring.MinCopyRate)*(time.Since(began).Seconds()+1))

	// At this rate the repair would take a quarter of an hour.
	f.run(change.Batch{Leave: []string{"c"}, Replicas: 2})
	ringtest.Eventually(t, "c to drop all that it had merged", func() bool { return len(c.all()) == 0 })
	_, err = f.Admin.AwaitRepair(f.ctx, name, repair, nil)
	require.ErrorContains(t, err, "repair again when no change is running")
	assert.Empty(t, c.all())
	assert.True(t, equalReplicas(a, b))

	repair, err = f.Admin.StartRepair(f.ctx, name)
	require.NoError(t, err)
	_, err = f.Admin.AwaitRepair(f.ctx, name, repair, nil)
	require.NoError(t, err)
}

func TestAJoinerReceivesLittleMoreThanItKeeps(t *testing.T) {
	t.Parallel()
	for _, kind := range []storeKind{sortedStore, digestingStore} {
		t.Run(string(kind), func(t *testing.T) {
			settings := shared(3)
			if *rows <= defaultRows {
				// With a rate there is no trial wave, which a busy machine may have undone before its size is known.
				settings.CopyRate = new(ring.Rate(1e12))
			}
			f := newFleet(t, settings)
			a, b, c := f.replicas(kind, *rows)
			// These writes are on two of three, so one source is not enough.
			for i, r := range a.all() {
				if i%1000 == 0 {
					r.stamp = guard.NewStamp(2, 0, 0)
					all := []*replica{a, b, c}
					all[i%3].merge(r)
					all[(i+1)%3].merge(r)
				}
			}
			stop := f.traffic()
			d := f.newReplica("d", kind)
			d.start()
			received := d.calls.received.Load() + d.polls.received.Load()
			stop()

			kept := d.all()
			ratio := float64(received) / float64(len(kept)*rowSize)
			t.Logf("received %d bytes and keeps %d records: %.3fx", received, len(kept), ratio)
			assert.Less(t, ratio, 1.1)
			current := f.latest()
			for i := range *rows {
				hash := current.Hash(strconv.Itoa(i))
				highest := max(a.get(hash).stamp.Count(), b.get(hash).stamp.Count(), c.get(hash).stamp.Count())
				if slices.Contains(current.RangeOf(hash).Owners, "d") {
					require.Equal(t, highest, d.get(hash).stamp.Count())
				}
			}
		})
	}
}

func TestRepairDoesWhatItCanBesideNodesWithoutIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a, b, c := f.replicas(sortedStore, 1000)
	a.released.Store(true)
	c.stop()
	f.overwrite(10)
	c.start()
	f.untilWell()
	require.True(t, equalReplicas(a, b, c), "b remembers")
	_, err := f.Admin.Repair(f.ctx, name)
	require.ErrorContains(t, err, "was not compared with a, which takes no part in repair")

	b.released.Store(true)
	c.stop()
	c.start()
	f.untilWell()
	d := f.newReplica("d", sortedStore)
	d.start()
	assert.InDelta(t, 750, len(d.all()), 100)
}

func TestADamagedFileOfMissedWritesOnlyCostsAComparison(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a, b, c := f.replicas(sortedStore, 1000)
	c.stop()
	f.overwrite(10)
	for i, other := range []*replica{a, b} {
		other.stop()
		damaged := []string{`{"format":1,"sto`, `{"format":2,"debts":"AA=="}`}[i]
		require.NoError(t, os.WriteFile(filepath.Join(other.config.Dir, "ringward-missed.json"), []byte(damaged), 0o600))
		other.start()
	}
	c.start()
	f.untilWell()
	require.True(t, equalReplicas(a, b, c))
}

func TestMalformedRepairCallsAreRefused(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a, _, _ := f.replicas(sortedStore, 10)
	r := f.latest()
	ticket := guard.Ticket{UID: r.UID(), Node: "a", Addr: a.config.Addr, Op: guard.Read, Version: r.Epoch()}
	post := func(call, body string) error {
		request, err := ticket.NewRequest(f.ctx, http.MethodPost, "/ringward/v1/repair/"+call, strings.NewReader(body))
		require.NoError(t, err)
		reply, err := ticket.Do(f.http, request)
		if err == nil {
			reply.Body.Close()
		}
		return err
	}
	const all = `[{"first":"0","last":"18446744073709551615"}]`
	require.NoError(t, post("records", all))
	for _, call := range []string{"poll", "digests", "records", "debts"} {
		assert.ErrorContains(t, post(call, "\xff\xff"), "400", call)
	}
	assert.ErrorContains(t, post("poll", `{"from":"b","except":[{"first":"9","last":"1"}]}`), "400")
	assert.ErrorContains(t, post("poll", `{"from":"b","storage_id":"another disk"}`), "refused")
	ticket.Version = 1
	assert.ErrorContains(t, post("records", all), "the range has changed")
}
