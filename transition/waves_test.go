package transition_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

const (
	balanced  = `{"partitions": 1024}`
	triple    = `{"partitions": 1024, "replicas": 3}`
	exclusive = `{"partitions": 1024, "handoff": "exclusive"}`
	tokens    = `{"placement": "tokens", "vnodes": 8, "replicas": 2}`
)

// longChanges are each tried on several rings of the members a to d.
var longChanges = map[string]string{
	"join":           `{"join": [{"id": "e", "addr": "e:1"}]}`,
	"leave":          `{"leave": ["b"]}`,
	"replace":        `{"replace": [{"old": "b", "new": {"id": "e", "addr": "e:1"}}]}`,
	"weight":         `{"update": [{"id": "a", "weight": 3}]}`,
	"drain":          `{"drain": ["c"]}`,
	"more replicas":  `{"replicas": 4}`,
	"fewer replicas": `{"replicas": 1}`,
	"batch":          `{"join": [{"id": "e", "addr": "e:1"}], "leave": ["a"], "update": [{"id": "b", "weight": 2}]}`,
}

func forEachLongChange(t *testing.T, test func(t *testing.T, fleet func(whole time.Duration) *copying, batch string)) {
	for ringName, settings := range map[string]string{"balanced": triple, "tokens": tokens, "exclusive": exclusive} {
		for name, batch := range longChanges {
			if settings == exclusive && strings.Contains(name, "replicas") {
				continue
			}
			t.Run(ringName+" "+name, func(t *testing.T) {
				test(t, func(whole time.Duration) *copying {
					c := newCopying(t, settings, whole, "a", "b", "c", "d")
					c.boot("e")
					return c
				}, batch)
			})
		}
	}
}

func TestWavesEndWhereOneTransitionWould(t *testing.T) {
	forEachLongChange(t, func(t *testing.T, fleet func(time.Duration) *copying, batch string) {
		small := fleet(0)
		small.run(small.askFor(batch))
		require.Len(t, small.entries, 4, "a change with little to copy takes one wave")

		c := fleet(time.Minute)
		plan, err := c.state.Plan(c.batchOf(batch))
		require.NoError(t, err)
		id := c.askFor(batch)
		c.until(func() bool {
			for rg := range c.state.Ring.All() {
				require.True(t, lease.Writable(c.state.Ring, len(rg.Owners)))
			}
			return c.hasEnded(id)()
		})
		require.Greater(t, len(c.entries), 4*3)
		c.requireOwnersOf(small.state.Ring)
		c.requireAtRest()
		require.LessOrEqual(t, c.state.Ring.NumRanges(), small.state.Ring.NumRanges())
		require.Len(t, c.rows(), 1)
		require.InDelta(t, plan.Moved, c.rows()[0].Moved, 1e-9)
	})
}

func TestAnAbortTakesFinishedWavesBack(t *testing.T) {
	forEachLongChange(t, func(t *testing.T, fleet func(time.Duration) *copying, batch string) {
		c := fleet(time.Minute)
		c.run(c.askFor(`{"settings": {"max_moving": 0.05}}`))
		c.entries = nil
		before := c.state.Ring
		id := c.askFor(batch)
		c.until(func() bool { return c.state.BegunOf(id) != nil && c.state.BegunOf(id).Waves == 3 })
		c.abort(id)
		c.step()
		require.Equal(t, "aborted by operator", c.status(id).TakingBack)
		c.machine = transition.Machine{}
		c.until(c.hasEnded(id))
		require.Equal(t, change.Aborted, c.ended[id].State)
		require.Equal(t, "aborted by operator", c.ended[id].Error)
		c.requireOwnersOf(before)
		c.requireAtRest()
		require.Empty(t, c.state.Cordons)
		require.Len(t, c.rows(), 1)
		require.LessOrEqual(t, c.mostMoving, 0.05*1.000001)
	})
}

// Changes that are taken back beside a half done join may give its node ranges, in their last wave too.
func TestChangesThatAreTakenBackInTurnEndWithTheOwnersBeforeAll(t *testing.T) {
	c := newCopying(t, triple, 2*time.Minute, "a", "b", "c", "d")
	c.run(c.askFor(`{"settings": {"max_moving": 0.1}}`))
	before := c.state.Ring
	shrink := c.askFor(`{"leave": ["a"], "replicas": 2}`)
	c.until(func() bool { return c.state.AnyHalfDone() })
	c.abort(shrink)
	join, drain := c.join("e"), c.askFor(`{"drain": ["b"]}`)
	c.runTo(join, 0.1)
	c.abort(drain)
	c.committed = func(step *transition.Step) {
		c.observe(step)
		if c.hasEnded(shrink)() {
			c.committed = c.observe
			c.abort(join)
		}
	}
	c.until(c.hasEnded(join))
	for _, id := range []uint64{shrink, drain, join} {
		require.Equal(t, change.Aborted, c.ended[id].State)
	}
	c.requireOwnersOf(before)
	c.requireAtRest()
}

func TestAMinuteOfCopying(t *testing.T) {
	c := newCopying(t, balanced, 4*time.Minute, "a", "b", "c")
	id := c.join("d")
	serves := c.until(func() bool { return c.share("d") > 0 })
	require.Less(t, serves, 3*time.Second)
	require.Less(t, serves+c.run(id), 63*time.Second)
	require.InEpsilon(t, 0.25, c.copied["d"], 0.01)
	for _, e := range c.entries {
		if e.Phase == ring.Cutover && e.Wave > 1 && e.Wave < 12 {
			require.InDelta(t, 5, time.Duration(e.Took.Transfer).Seconds(), 0.6, "wave %d", e.Wave)
		}
	}

	// The ring has learnt that its copies take long, so the next change loses none.
	c.run(c.join("e"))
	require.InDelta(t, c.share("e"), c.copied["e"], 1e-9)
}

func TestAVeryLongChangeTakesAbout64Waves(t *testing.T) {
	c := newCopying(t, `{}`, 30*time.Minute, "a", "b", "c")
	c.run(c.join("d"))
	require.InDelta(t, 64, c.rows()[0].Wave, 3)
}

func TestEachNodeCopiesForAboutTheSameTime(t *testing.T) {
	c := newCopying(t, `{}`, 2*time.Minute, "a", "b")
	c.slower["d"] = 4
	c.join("c")
	id := c.join("d")
	c.until(func() bool { return c.state.Active != nil && c.state.Active.Wave == 3 })
	require.InDelta(t, 4, (c.share("c")-0.25/64)/(c.share("d")-0.25/64), 0.3)
	c.run(id)
}

func TestMaxMovingStepsATimedRing(t *testing.T) {
	for settings, waves := range map[string]int{`"partitions": 1024`: 3, `"placement": "tokens"`: 3, `"placement": "nginx"`: 0, `"placement": "ketama"`: 0} {
		t.Run(settings, func(t *testing.T) {
			c := newCopying(t, `{"handoff": "timed", "overlap": "1s", `+settings+`}`, 0, "a", "b")
			c.run(c.join("c"))
			require.Len(t, c.entries, 4)
			c.run(c.askFor(`{"settings": {"max_moving": 0.1}}`))
			c.mostMoving = 0
			c.run(c.join("d"))
			require.Equal(t, waves, c.entries[len(c.entries)-1].Wave)
			if waves > 0 {
				require.InDelta(t, 0.1, c.mostMoving, 0.001)
			}

			// Keys must not go to a server that is down for a moment longer than they have to.
			c.run(c.askFor(`{"update": [{"id": "a", "up": false}]}`))
			require.Less(t, c.run(c.askFor(`{"leave": ["a"]}`)), 500*time.Millisecond)
		})
	}
}

func TestAJoinerThatRestartsLosesOneWave(t *testing.T) {
	for _, part := range []float64{0, 0.3, 0.9} {
		t.Run(fmt.Sprint(part), func(t *testing.T) {
			c := newCopying(t, balanced, 4*time.Minute, "a", "b", "c")
			id := c.join("d")
			c.runTo(id, part)
			c.pass(time.Duration(part * float64(time.Second)))
			c.stop("d")
			c.pass(time.Minute)
			require.Equal(t, "d", c.status(id).WaitingOn[0].Node)
			c.boot("d")
			c.run(id)
			require.Equal(t, 0.25, c.share("d"))
			require.Less(t, c.copied["d"], 0.25*1.1)
		})
	}
}

func TestOneOfTwoJoinersDies(t *testing.T) {
	c := newCopying(t, triple, 2*time.Minute, "a", "b", "c")
	d, e := c.join("d"), c.join("e")
	c.runTo(d, 0.5)
	kept := c.state.Index.Spans("d").Without(movingSpans(c.state))
	c.stop("e")
	c.run(d)
	require.Empty(t, kept.Without(c.state.Index.Spans("d")), "finished waves stay")
	require.Less(t, c.copied["d"], 1.15*c.share("d"))

	require.InDelta(t, 10, c.until(c.hasEnded(e)).Minutes(), 1)
	require.Equal(t, change.Aborted, c.ended[e].State)
	require.Contains(t, c.ended[e].Error, "node e lost its lease")
	require.Equal(t, 4, c.state.Ring.NumNodes())
	require.InDelta(t, 0.75, c.share("d"), 0.001)
	c.requireAtRest()
}

func movingSpans(s *transition.State) (spans ring.Spans) {
	for _, rg := range s.Index.Moving() {
		spans = spans.Add(rg.Span)
	}
	return spans
}

func TestABatchIsTakenBackWholeIfOneOfItsNodesStaysAway(t *testing.T) {
	c := newCopying(t, `{"partitions": 256, "replicas": 3, "phase_timeout": "1m"}`, 2*time.Minute, "a", "b", "c", "d")
	before := c.state.Ring
	c.boot("e")
	c.boot("f")
	id := c.askFor(`{"join": [{"id": "e", "addr": "e:1"}, {"id": "f", "addr": "f:1"}], "leave": ["a"]}`)
	c.runTo(id, 0.4)
	c.stop("f")
	c.until(c.hasEnded(id))
	require.Equal(t, change.Aborted, c.ended[id].State)
	c.requireOwnersOf(before)
}

func TestAJoinerWithTheOnlyCopyIsWaitedFor(t *testing.T) {
	c := newCopying(t, `{"partitions": 256, "phase_timeout": "10s"}`, 2*time.Minute, "a", "b")
	id := c.join("c")
	c.runTo(id, 0.4)
	c.stop("c")
	c.pass(time.Minute)
	c.boot("c")
	c.run(id)
}

func TestARepairInterruptsAJoin(t *testing.T) {
	for _, settings := range []string{triple, `{"placement": "tokens", "vnodes": 8, "replicas": 3}`, `{"partitions": 1024, "replicas": 3, "balance_by": "load"}`} {
		t.Run(settings, func(t *testing.T) {
			direct := newCopying(t, settings, 0, "a", "c", "d", "e", "f")
			c := newCopying(t, settings, time.Minute, "a", "b", "c", "d", "e")
			c.slower["f"] = 10
			join := c.join("f")
			c.runTo(join, 0.2)
			c.stop("b")
			c.pass(time.Second)
			ofB, ofF := c.state.Index.Spans("b"), c.share("f")

			repair := c.askFor(`{"leave": ["b"]}`)
			require.Less(t, c.until(func() bool { return c.state.Runs(repair) }), 2*tick)
			c.until(func() bool {
				if c.state.Runs(repair) {
					require.Empty(t, movingSpans(c.state).Without(ofB))
					require.InDelta(t, ofF, c.share("f"), 1e-9, "a repair does not copy to a joiner")
				}
				return c.hasEnded(repair)()
			})
			require.Equal(t, change.Running, c.status(join).State)
			c.run(join)
			require.InDelta(t, direct.share("f"), c.share("f"), 0.002)
			c.requireAtRest()
		})
	}
}

func TestARepairGoesOnBesideAReplacementOnTheSameTokens(t *testing.T) {
	c := newCopying(t, tokens, 2*time.Minute, "a", "b", "c", "d")
	c.boot("e")
	replace := c.askFor(longChanges["replace"])
	c.runTo(replace, 0.3)
	c.stop("a")
	c.run(c.askFor(`{"leave": ["a"]}`))
	require.NotContains(t, c.ended, replace)
	c.run(replace)
	require.Equal(t, 3, c.state.Ring.NumNodes())
}

func TestDrainsGoBeforeJoinsAndNothingStarves(t *testing.T) {
	c := newCopying(t, balanced, 2*time.Minute, "a", "b", "c", "d")
	join := c.join("e")
	c.runTo(join, 0.2)
	drain := c.askFor(`{"drain": ["a"]}`)
	c.runTo(drain, 0.01)
	later := c.join("f")
	c.run(later)
	require.Less(t, c.ended[drain].Epoch, c.ended[join].Epoch)
	require.Less(t, c.ended[join].Epoch, c.ended[later].Epoch)

	join = c.join("g")
	c.runTo(join, 0.2)
	c.lastID += 100
	drain = c.askFor(`{"drain": ["b"]}`)
	c.run(join)
	require.NotContains(t, c.ended, drain)
}

func TestAPausedRingStartsOnlyRepairs(t *testing.T) {
	c := newCopying(t, triple, time.Minute, "a", "b", "c", "d")
	join := c.join("e")
	c.runTo(join, 0.2)
	c.run(c.ask(change.Pausing(true)))
	c.until(func() bool { return c.state.Active == nil })
	share := c.share("e")
	c.stop("a")
	c.run(c.askFor(`{"leave": ["a"]}`))
	c.stop("e")
	c.wait(time.Hour)
	require.Contains(t, c.status(join).WaitingOn[0].Why, "paused")
	require.Equal(t, share, c.share("e"))
	c.boot("e")
	c.run(c.ask(change.Pausing(false)))
	c.run(join)
}

func TestANodeThatHangsHoldsUpNoOtherChange(t *testing.T) {
	c := newCopying(t, balanced, 2*time.Minute, "a", "b", "c")
	d, e := c.join("d"), c.join("e")
	c.runTo(d, 0.3)
	c.hung["e"] = true
	require.Less(t, c.run(d), time.Minute)
	c.pass(time.Minute)
	require.Equal(t, "e", c.status(e).WaitingOn[0].Node)
	c.hung["e"] = false
	require.Less(t, c.run(e), 30*time.Second)
	c.requireAtRest()
}

func TestNoChangeUndoesTheWavesOfMoreReplicasWhileANodeHangs(t *testing.T) {
	for _, joinsLater := range []bool{false, true} {
		c := newCopying(t, balanced, 2*time.Minute, "a", "b", "c")
		more := c.askFor(`{"replicas": 2}`)
		if joinsLater {
			c.runTo(more, 0.2)
		}
		join := c.join("d")
		c.runTo(more, 0.3)
		c.hung["c"] = true
		copies := func() float64 { return c.share("a") + c.share("b") + c.share("c") + c.share("d") }
		for range 3 * time.Minute / tick {
			before := copies()
			c.step()
			require.GreaterOrEqual(t, copies(), before-1e-9, "second copies were dropped again")
		}
		c.hung["c"] = false
		c.run(more)
		c.run(join)
		c.requireAtRest()
	}
}

func TestAPlanWaitsForAChangeOfReplicasThatAHungNodeHoldsUp(t *testing.T) {
	c := newCopying(t, balanced, 2*time.Minute, "a", "b", "c")
	more := c.askFor(`{"replicas": 2}`)
	c.runTo(more, 0.3)
	c.hung["c"] = true
	c.until(func() bool { return len(c.state.LeftOut) > 0 })
	c.boot("d")
	plan, err := c.state.Plan(change.Batch{Join: []change.Member{joining("d")}})
	require.NoError(t, err)
	require.Contains(t, plan.Notes, fmt.Sprintf("change %d (set replicas to 2) comes first", more))
	require.NotEmpty(t, plan.WaitingOn)
	require.Equal(t, "c", plan.WaitingOn[0].Node)
}

func TestAPlanIsNotExactIfItWithdrawsAJoinThatAnotherChangeWaitsFor(t *testing.T) {
	c := newCopying(t, `{"partitions": 1024, "replicas": 3, "evict_after": "1m"}`, 0, "a", "b", "c", "absent")
	c.stop("absent")
	c.until(func() bool { return c.state.Ring.NumNodes() == 3 })
	c.boot("d")
	join := c.askFor(`{"join": [{"id": "absent", "addr": "absent:1"}], "update": [{"id": "a", "weight": 3}]}`)
	weight := c.askFor(`{"update": [{"id": "a", "weight": 2}]}`)
	c.pass(time.Second)
	b := c.batchOf(`{"join": [{"id": "d", "addr": "d:1"}], "leave": ["absent"]}`)
	b.IfEpoch = c.state.Ring.Epoch()
	_, err := c.submit(b, "operator")
	require.ErrorContains(t, err, fmt.Sprintf("abort change %d, then plan again", join))

	c.abort(join)
	c.run(weight)
	b.IfEpoch = c.state.Ring.Epoch()
	c.run(c.ask(b))
}

func TestAnOwnerThatDoesNotLetGoKeepsOnlyItsOwnRanges(t *testing.T) {
	c := newCopying(t, exclusive, 0, "a", "b", "c")
	c.boot("d")
	join := c.askFor(`{"join": [{"id": "d", "addr": "d:1"}]}`)
	c.hangInCutover("a")
	ofA := c.share("a")
	c.pass(10 * time.Second)
	require.Equal(t, ring.Cutover, c.state.Ring.Phase())
	require.Equal(t, "node a has not acknowledged cutover", c.status(join).WaitingOn[0].Why)

	require.Less(t, c.run(c.askFor(`{"leave": ["b"]}`)), 6*time.Second)
	require.Equal(t, ofA, c.share("a"), "nobody takes over from an owner that may still serve")
	require.Positive(t, c.share("d"))
	c.hung["a"] = false
	c.run(join)
	require.InDelta(t, 1.0/3, c.share("d"), 0.001)
}

func TestRemovingAHalfJoinedNodeTakesItsJoinBack(t *testing.T) {
	c := newCopying(t, balanced, 2*time.Minute, "a", "b", "c")
	before := c.state.Ring
	join := c.join("d")
	c.runTo(join, 0.5)
	leave := c.askFor(`{"leave": ["d"]}`)
	c.run(leave)
	c.until(c.hasEnded(join))
	require.Equal(t, change.Aborted, c.ended[join].State)
	c.requireOwnersOf(before)
}

func TestALeaveIsNotDoneWhileAnAbortStillDrainsItsNode(t *testing.T) {
	c := newCopying(t, balanced, 2*time.Minute, "a", "b", "c")
	join := c.join("d")
	c.runTo(join, 0.5)
	c.abort(join)
	c.step()
	c.run(c.askFor(`{"leave": ["d"]}`))
	require.Equal(t, 3, c.state.Ring.NumNodes())
}

func TestWavesThatCannotBeTakenBackStay(t *testing.T) {
	c := newCopying(t, balanced, time.Minute, "a")
	join := c.join("b")
	c.runTo(join, 0.3)
	leave := c.askFor(`{"leave": ["a"]}`)
	c.runTo(leave, 0.1)
	c.committed = func(*transition.Step) {
		if c.hasEnded(leave)() {
			c.abort(join)
		}
	}
	c.until(c.hasEnded(join))
	require.Equal(t, change.Failed, c.ended[join].State)
	require.Contains(t, c.ended[join].Error, "cannot be taken back")
	require.Equal(t, 1.0, c.share("b"))
}

func TestARestoreGoesOnWithAHalfDoneChange(t *testing.T) {
	c := newCopying(t, triple, 2*time.Minute, "a", "b", "c", "d")
	leave := c.askFor(`{"leave": ["a"]}`)
	c.runTo(leave, 0.3)

	fromFile, err := transition.NewState(c.state.Ring).UndoUnrecorded(transition.Unrecorded{Replicas: 3}, "restored", c.clock.Now)
	require.NoError(t, err)
	require.False(t, slices.ContainsFunc(fromFile.Ring.Nodes(), func(n ring.Node) bool { return n.State != ring.Active }))

	step, err := c.state.Undo("restored", c.clock.Now)
	require.NoError(t, err)
	c.commit(step)
	require.Empty(t, c.status(leave).TakingBack)
	c.run(leave)
}

func TestATransitionFromBeforeWavesFinishes(t *testing.T) {
	c := newCopying(t, triple, time.Minute, "a", "b", "c", "d")
	c.boot("e")
	id := c.askFor(longChanges["batch"])
	c.rest(0)
	c.edit(func(s *transition.State) {
		t := s.Active
		s.Head = transition.Head{Active: &transition.Transition{Changes: t.Changes, Newest: t.Newest, Began: t.Began, Entered: t.Entered, Since: t.Since, Moved: t.Moved}}
	})
	c.run(id)
	require.Len(t, c.entries, 4)
	require.Zero(t, c.share("a"))
}

func TestEveryRangeKeepsAnOwnerWhileOneOfTheLastMembersDoesNotLetGo(t *testing.T) {
	c := newCopying(t, exclusive, 0, "a", "b")
	leave := c.askFor(`{"leave": ["a", "b"], "force": true}`)
	c.hangInCutover("a")
	c.pass(time.Minute)
	require.Equal(t, 0.5, c.share("b"))
	c.hung["a"] = false
	c.run(leave)
}
