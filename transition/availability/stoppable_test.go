package availability_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/availability"
)

func TestStoppable(t *testing.T) {
	for _, c := range []struct {
		name  string
		fleet fleet
		stop  string
		// needed is zero if they can stop.
		needed float64
		// says is part of the reasons or the notes.
		says string
	}{
		{"one replica of three", fleet{replicas: 3, ranges: five}, "a", 0, ""},
		{"two that share no range", fleet{replicas: 3, ranges: five}, "ad", 0, ""},
		{"two that share one", fleet{replicas: 3, ranges: five}, "de", 0.25, "Nodes d, e are needed to serve 25.0% of the keys. Stop fewer"},
		{"a fellow is down", fleet{replicas: 3, ranges: five, down: "e"}, "d", 0.25, "Node e is down. Wait"},
		{"a fellow is starting", fleet{replicas: 3, ranges: five, starting: "e"}, "d", 0.25, "Node e has a lease"},
		{"a fellow lags", fleet{replicas: 3, ranges: five, lagging: "e"}, "d", 0.25, "Node e has not acknowledged"},
		{"a fellow's lease has lapsed", fleet{replicas: 3, ranges: five, lapsed: "e"}, "d", 0.25, "Node e has not renewed"},
		{"a fellow has not caught up", fleet{replicas: 3, ranges: five, catchingUp: "e"}, "d", 0.25, "Node e has yet to catch up"},
		{"a fellow is being rebuilt", fleet{replicas: 3, phase: ring.Transfer, ranges: "abc>abc", joining: "c"}, "a", 1, "Node c is being rebuilt"},
		{"the one that has not caught up", fleet{replicas: 3, ranges: five, catchingUp: "e"}, "e", 0, ""},
		{"two replicas", fleet{replicas: 2, ranges: "ab"}, "a", 1, "cordon r ID... --drain"},
		{"two owners of three", fleet{replicas: 3, ranges: "ab"}, "a", 1, "other nodes to take them"},
		{"the last of a range that is unavailable", fleet{replicas: 3, ranges: "abc", down: "bc"}, "a", 1, "Nodes b, c are down"},
		{"keys that are unavailable elsewhere", fleet{replicas: 3, ranges: "abc def", down: "ef"}, "a", 0, ""},
		{"already down", fleet{ranges: "a b", down: "a"}, "a", 0, "changes nothing"},
		{"wiped", fleet{ranges: "a b", wiped: "a"}, "a", 0, "changes nothing"},
		{"about to serve", fleet{ranges: "a b", starting: "a"}, "a", 0.5, "is needed"},
		{"no member", fleet{ranges: "a"}, "h", 0, "outside the ring"},

		{"exclusive with data", fleet{handoff: exclusive, ranges: "a b"}, "a", 0.5, "cordon r ID... --drain"},
		{"drained", fleet{handoff: exclusive, ranges: "b b", idle: "a"}, "a", 0, ""},
		{"being drained", fleet{handoff: exclusive, phase: ring.Transfer, ranges: "a>b b"}, "a", 0.5, "Wait until they have moved"},
		{"stateless", fleet{handoff: exclusive, ranges: "a b", stateless: "ab"}, "a", 0, "hands its ranges over"},
		{"all stateless nodes", fleet{handoff: exclusive, ranges: "a b", stateless: "ab"}, "ab", 1, "Start more first"},
		{"the other is down", fleet{handoff: exclusive, ranges: "a b", stateless: "ab", down: "b"}, "a", 0.5, "Start more first"},
		{"the other is starting", fleet{handoff: exclusive, ranges: "a b", stateless: "ab", starting: "b"}, "a", 0.5, "Start more first"},
		{"the other is leaving", fleet{handoff: exclusive, phase: ring.Transfer, ranges: "a b>a", stateless: "ab", leaving: "b"}, "a", 1, "Start more first"},
		{"stateless in a cutover", fleet{handoff: exclusive, phase: ring.Cutover, ranges: "a b>c", stateless: "abc"}, "a", 0.5, "cutover has ended"},
		{"stateless on a held ring", fleet{handoff: exclusive, ranges: "a b", stateless: "ab", held: true}, "a", 0.5, "held"},

		{"receives a third replica", fleet{replicas: 3, phase: ring.Transfer, ranges: "abc>bcd"}, "d", 0, "interrupts a copy"},
		{"is one of three sources", fleet{replicas: 3, phase: ring.Transfer, ranges: "abc>bcd"}, "b", 0, ""},
		{"a source and the receiver", fleet{replicas: 3, phase: ring.Transfer, ranges: "abc>bcd"}, "bd", 1, "are needed"},
		{"receives the only replica", fleet{phase: ring.Transfer, ranges: "a a>b"}, "b", 0.5, "is needed"},
		{"receives an exclusive range", fleet{handoff: exclusive, phase: ring.Announce, ranges: "a a>b"}, "b", 0.5, "is needed"},

		{"timed", fleet{handoff: timed, ranges: "a b"}, "a", 0.5, "ringward leave r ID"},
		{"timed with a replica", fleet{handoff: timed, replicas: 2, ranges: "ab"}, "a", 0, ""},
		{"timed and about to own", fleet{handoff: timed, phase: ring.Transfer, ranges: "a a>b"}, "b", 0.5, "is needed"},
		{"timed and outgoing in cutover", fleet{handoff: timed, phase: ring.Cutover, ranges: "a>b"}, "a", 0, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			// A fellow that lags is not counted on even before its epoch is due.
			verdict := availability.Gather(c.fleet.state(t), epoch-1).Stoppable(idsIn(c.stop))
			assert.Equal(t, c.needed == 0, verdict.Stoppable)
			assert.Equal(t, c.needed, verdict.Needed)
			assert.Equal(t, verdict.Stoppable, len(verdict.Reasons) == 0)
			text := strings.Join(append(verdict.Reasons, verdict.Notes...), " ")
			assert.Contains(t, text, c.says)
			assert.NotContains(t, text, "{")
		})
	}
}

func TestANodeThatAcquiresNothingTakesNothingOver(t *testing.T) {
	s := fleet{handoff: exclusive, ranges: "a b", stateless: "ab"}.state(t)
	assert.True(t, availability.Gather(failing(s, 7), epoch).Stoppable([]string{"b"}).Stoppable)

	all := make([]int, s.Ring.Settings().Partitions/2)
	for p := range all {
		all[p] = p
	}
	facts := availability.Gather(failing(s, all...), epoch)
	assert.False(t, facts.Stoppable([]string{"b"}).Stoppable)
	assert.True(t, facts.Stoppable([]string{"a"}).Stoppable)
}

func TestANodeThatIsToLeaveTakesNothingOver(t *testing.T) {
	s := fleet{handoff: exclusive, ranges: "a b", stateless: "ab"}.state(t)
	s.Open = []transition.Change{{Batch: change.Batch{Leave: []string{"b"}}}}
	assert.False(t, availability.Gather(s, epoch).Stoppable([]string{"a"}).Stoppable)
}

func TestACordonedNodeTakesNothingOver(t *testing.T) {
	s := fleet{handoff: exclusive, ranges: "a b", stateless: "ab"}.state(t)
	s.Cordons = transition.Cordons{{ID: "b"}}
	assert.False(t, availability.Gather(s, epoch).Stoppable([]string{"a"}).Stoppable)
	assert.True(t, availability.Gather(s, epoch).Stoppable([]string{"b"}).Stoppable)
}

func TestNodesOf(t *testing.T) {
	s := fleet{ranges: "a b"}.state(t)
	s.Leases["runs"] = lease.Lease{ID: 1}
	s.Departed = []transition.Departure{{ID: "left"}}
	s.Open = []transition.Change{{Batch: change.Batch{Join: []change.Member{{ID: "joins"}}}}}

	ids, err := availability.NodesOf(s, health.Stop{Nodes: []string{"runs", "b", "left", "joins", "b"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"b", "joins", "left", "runs"}, ids)

	for _, c := range []struct {
		stop health.Stop
		want error
	}{
		{health.Stop{Nodes: []string{"a", "typo"}}, refusal.NotFound},
		{health.Stop{Zone: "typo"}, refusal.Conflict},
		{health.Stop{Nodes: []string{""}}, refusal.Invalid},
		{health.Stop{Nodes: []string{"a"}, Zone: "z"}, refusal.Invalid},
		{health.Stop{}, refusal.Invalid},
	} {
		_, err := availability.NodesOf(s, c.stop)
		assert.ErrorIs(t, err, c.want, "%+v", c.stop)
	}
}
