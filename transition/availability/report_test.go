package availability_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/availability"
)

const (
	exclusive = ring.Exclusive
	timed     = ring.Timed
	// five has three replicas of each quarter on five nodes.
	five = "abc bcd cde eab"
)

// causesIn returns a report's problems as text, such as "[down[a b]]".
func causesIn(report health.Report) string {
	var causes []string
	for _, p := range report.Problems {
		causes = append(causes, fmt.Sprint(p.Cause, p.Nodes))
	}
	return fmt.Sprint(causes)
}

func TestReport(t *testing.T) {
	for _, c := range []struct {
		name                  string
		fleet                 fleet
		unavailable, degraded float64
		causes                string
	}{
		{"all is well", fleet{replicas: 3, ranges: five}, 0, 0, "[]"},
		{"one of five down", fleet{replicas: 3, ranges: five, down: "d"}, 0, 0.5, "[down[d]]"},
		{"two of five down", fleet{replicas: 3, ranges: five, down: "de"}, 0.25, 0.75, "[down[d e]]"},
		{"a down node that owns nothing", fleet{ranges: "a", idle: "b", down: "b"}, 0, 0, "[]"},
		{"two replicas need both", fleet{replicas: 2, ranges: "ab bc", down: "a"}, 0.5, 0.5, "[down[a]]"},
		{"two owners of three", fleet{replicas: 3, ranges: "ab"}, 0, 1, "[too_few_owners[]]"},
		{"one owner of three takes no writes", fleet{replicas: 3, ranges: "a"}, 1, 1, "[too_few_owners[]]"},
		{"three owners of five need all", fleet{replicas: 5, ranges: "abc", down: "c"}, 1, 1, "[down[c] too_few_owners[]]"},
		{"empty", fleet{ranges: "-"}, 1, 1, "[empty[]]"},
		{"empty and exclusive", fleet{handoff: exclusive, ranges: "-"}, 1, 1, "[empty[]]"},
		{"empty and timed", fleet{handoff: timed, ranges: "-"}, 1, 1, "[empty[]]"},
		{"held", fleet{ranges: "a b", held: true}, 0, 0, "[]"},
		{"held, with a node ahead", fleet{ranges: "a b", held: true, ahead: "b"}, 0.5, 0.5, "[ahead[b]]"},
		{"wiped", fleet{replicas: 3, ranges: five, wiped: "d", down: "e"}, 0.25, 0.75, "[down[e] wiped[d]]"},
		{"lapsed", fleet{handoff: exclusive, ranges: "a b", lapsed: "a"}, 0.5, 0.5, "[lapsed[a]]"},
		{"starting", fleet{ranges: "a b", starting: "a"}, 0.5, 0.5, "[starting[a]]"},
		{"lagging", fleet{ranges: "a b", lagging: "a"}, 0.5, 0.5, "[lagging[a]]"},
		{"a node that catches up serves", fleet{replicas: 3, ranges: "abc", catchingUp: "ab"}, 0, 1, "[catching_up[a b]]"},
		{"a sole replica has nobody to catch up with", fleet{ranges: "a", catchingUp: "a"}, 0, 0, "[]"},

		{"a join", fleet{phase: ring.Transfer, ranges: "a a>b", joining: "b"}, 0, 0, "[]"},
		{"writes need the one new owner", fleet{phase: ring.Transfer, ranges: "a a>b", joining: "b", down: "b"}, 0.5, 0.5, "[down[b]]"},
		{"writes need one new owner of three less", fleet{replicas: 3, phase: ring.Transfer, ranges: "abc>bcd", down: "d"}, 0, 0, "[]"},
		{"no majority of the new owners", fleet{replicas: 3, phase: ring.Announce, ranges: "abc>bcd", down: "cd"}, 1, 1, "[down[c d]]"},
		{"writes in cutover need the old owners", fleet{phase: ring.Cutover, ranges: "a a>b", down: "a"}, 1, 1, "[down[a]]"},
		{"an outgoing node is no replica in cutover", fleet{replicas: 3, phase: ring.Cutover, ranges: "abc>bcd", down: "a"}, 0, 0, "[]"},
		{"a rebuild", fleet{replicas: 3, phase: ring.Transfer, ranges: "abc>abc", joining: "c"}, 0, 1, "[rebuilding[c]]"},
		{"a rebuilt node serves no reads", fleet{replicas: 3, phase: ring.Transfer, ranges: "abc>abc", joining: "c", down: "a"}, 1, 1, "[down[a] rebuilding[c]]"},
		{"until cutover", fleet{replicas: 3, phase: ring.Cutover, ranges: "abc>abc", joining: "c", down: "a"}, 0, 1, "[down[a]]"},
		{"the last member leaves", fleet{phase: ring.Cutover, ranges: "a>-", leaving: "a"}, 1, 1, "[too_few_owners[]]"},

		{"an exclusive owner is down", fleet{handoff: exclusive, ranges: "a b c d", down: "a"}, 0.25, 0.25, "[down[a]]"},
		{"an exclusive move", fleet{handoff: exclusive, phase: ring.Transfer, ranges: "a a>b"}, 0, 0, "[]"},
		{"forwarded writes need the new owner", fleet{handoff: exclusive, phase: ring.Transfer, ranges: "a a>b", down: "b"}, 0.5, 0.5, "[down[b]]"},
		{"an exclusive rebuild", fleet{handoff: exclusive, phase: ring.Transfer, ranges: "b a>a", joining: "a"}, 0.5, 0.5, "[rebuilding[a]]"},
		{"nobody serves in cutover", fleet{handoff: exclusive, phase: ring.Cutover, ranges: "a a>b"}, 0.5, 0.5, "[changing_owner[a]]"},

		{"timed", fleet{handoff: timed, ranges: "a b", down: "a"}, 0.5, 0.5, "[down[a]]"},
		{"timed needs no majority", fleet{handoff: timed, replicas: 3, ranges: "abc", down: "ab"}, 0, 1, "[down[a b]]"},
		{"timed reads old owners in transfer", fleet{handoff: timed, phase: ring.Transfer, ranges: "a>b", down: "a"}, 1, 1, "[down[a]]"},
		{"and new ones in cutover", fleet{handoff: timed, phase: ring.Cutover, ranges: "a>b", down: "a"}, 0, 0, "[]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := availability.Gather(c.fleet.state(t), epoch).Report()
			assert.Equal(t, c.unavailable, report.Unavailable, "unavailable")
			assert.Equal(t, c.degraded, report.Degraded, "degraded")
			assert.Equal(t, c.causes, causesIn(report))
			for _, p := range report.Problems {
				assert.Regexp(t, `^[A-Z][^{}]+\.$`, p.What)
				assert.Regexp(t, `^[A-Z][^{}]+\.$`, p.Advice)
			}
		})
	}
}

func TestAPlannedChangeIsNoOutageUntilItsEpochIsDue(t *testing.T) {
	for _, f := range []fleet{
		{phase: ring.Announce, ranges: "a a>b", lagging: "a", joining: "b", starting: "b"},
		{handoff: exclusive, phase: ring.Cutover, ranges: "a a>b", lagging: "ab"},
		{handoff: exclusive, ranges: "a b", lagging: "b"},
		{handoff: exclusive, phase: ring.Announce, ranges: "a a>b", starting: "b"},
	} {
		assert.Equal(t, health.Report{Availability: "Every key is served."}, availability.Gather(f.state(t), epoch-1).Report(), "%+v", f)
		assert.Positive(t, availability.Gather(f.state(t), epoch).Report().Unavailable, "%+v", f)
	}
}

func TestWords(t *testing.T) {
	for _, c := range []struct {
		fleet fleet
		want  []string
	}{
		{fleet{replicas: 3, ranges: five, down: "de"}, []string{
			"25.0% of the keys are not served, and another 50.0% lack a replica.", "Nodes d, e are down.",
			"Start them again. If that cannot be done, 'ringward leave r ID... --force --dry-run' shows what removing them would lose.",
		}},
		{fleet{replicas: 3, ranges: five, down: "d"}, []string{
			"Every key is served, but 50.0% of them lack a replica.", "Node d is down.",
			"Start it again. Replace one that is gone for good with 'ringward replace r ID NEW=ADDR'.",
		}},
		{fleet{handoff: exclusive, ranges: "a b", stateless: "ab", down: "a"}, []string{
			"50.0% of the keys are not served.", "Node a is down.", "It keeps no data, so its ranges go to the other nodes by themselves.",
		}},
		{fleet{handoff: exclusive, ranges: "a b", stateless: "ab", down: "ab"}, []string{
			"No key is served.", "Nodes a, b are down.", "Start them again, or start other nodes: too few are ready to take over.",
		}},
		{fleet{handoff: exclusive, ranges: "a b", stateless: "ab", down: "a", held: true}, []string{
			"50.0% of the keys are not served.", "Node a is down.",
			"Start it again. The ring is held after a restore, so no other node takes over before 'ringward resume r'.",
		}},
	} {
		report := availability.Gather(c.fleet.state(t), epoch).Report()
		require.Len(t, report.Problems, 1)
		assert.Equal(t, c.want, []string{report.Availability, report.Problems[0].What, report.Problems[0].Advice})
	}
}

func TestANodeIsOutOfReachUntilItsNewAddressIsPublished(t *testing.T) {
	s := fleet{replicas: 3, ranges: "abc"}.state(t)
	s.Open = []transition.Change{{Batch: change.Batch{Update: []change.Member{
		{ID: "a", Fields: change.Fields{Addr: "elsewhere:1"}},
		{ID: "b", Fields: change.Fields{Addr: "b:1", Weight: new(2.0)}},
	}}}}
	facts := availability.Gather(s, epoch)
	assert.Equal(t, "[new_address[a]]", causesIn(facts.Report()))
	assert.False(t, facts.Stoppable([]string{"b"}).Stoppable)
}

func TestFailoverIsNotPromisedWhileItHoldsBack(t *testing.T) {
	s := fleet{replicas: 3, ranges: "abc cde", stateless: "a", down: "ab"}.state(t)
	s.HeldBack = []change.HeldBack{{Nodes: []string{"a"}, Why: "it would lose data"}}
	assert.Contains(t, availability.Gather(s, epoch).Report().Problems[0].Advice, "Failover holds back")
}

// withReport returns a state in which a node has said something else.
func withReport(s *transition.State, id string, alter func(*lease.Report)) *transition.State {
	next := *s
	next.Leases = maps.Clone(s.Leases)
	l := next.Leases[id]
	alter(&l.Report)
	next.Leases[id] = l
	return &next
}

// failing returns a state in which node a fails to acquire some partitions of the default number.
func failing(s *transition.State, partitions ...int) *transition.State {
	unserved := &lease.Unserved{Count: len(partitions)}
	for _, p := range partitions {
		span := ring.PartitionSpan(p, s.Ring.Settings().Partitions)
		unserved.Fraction += span.Fraction()
		unserved.Spans = unserved.Spans.Add(span)
	}
	unserved.Causes = []lease.UnservedCause{{Span: ring.PartitionSpan(partitions[0], s.Ring.Settings().Partitions), Error: "the log is corrupt"}}
	unserved.Spans = unserved.Spans[:min(len(unserved.Spans), lease.MaxUnservedSpans)]
	return withReport(s, "a", func(r *lease.Report) { r.Unserved = unserved })
}

func TestOnlyWhatFailsToBeAcquiredIsUnavailable(t *testing.T) {
	s := fleet{handoff: exclusive, ranges: "a b"}.state(t)
	partition := 1 / float64(s.Ring.Settings().Partitions)

	report := availability.Gather(failing(s, 7), epoch).Report()
	assert.Equal(t, partition, report.Unavailable)
	assert.Equal(t, "<0.1% of the keys are not served.", report.Availability)
	assert.Equal(t, "Node a cannot acquire some of its ranges.", report.Problems[0].What)
	assert.Equal(t, []health.NodeError{{Node: "a", Error: "partition 7: the log is corrupt"}}, report.Problems[0].Errors)

	var many []int
	for p := range 100 {
		many = append(many, 2*p)
	}
	report = availability.Gather(failing(s, many...), epoch).Report()
	assert.Equal(t, 100*partition, report.Unavailable, "the spans that the node does not list count too")
	assert.Equal(t, 100*partition, report.Degraded)
	assert.Contains(t, report.Problems[0].Errors[0].Error, "100 in all")

	report = availability.Gather(failing(s, 16000), epoch).Report()
	assert.Zero(t, report.Unavailable, "the partition has moved to another node")
}

func TestFactsDifferOnlyWhereTheAnswersMay(t *testing.T) {
	s := fleet{replicas: 3, ranges: five, catchingUp: "a", lagging: "b"}.state(t)
	facts := availability.Gather(s, epoch)
	sameAfter := func(id string, alter func(*lease.Report)) bool {
		return facts.Equal(availability.Gather(withReport(s, id, alter), epoch))
	}
	assert.True(t, sameAfter("c", func(r *lease.Report) { r.Progress++ }))
	assert.False(t, sameAfter("a", func(r *lease.Report) { r.CaughtUp = true }))
	assert.False(t, sameAfter("b", func(r *lease.Report) { r.Ack = epoch }))
	assert.False(t, sameAfter("b", func(r *lease.Report) { r.Error = "disk full" }))
	assert.False(t, facts.Equal(availability.Gather(s, epoch-1)))
}

// largeState has 1,000 nodes and 1,048,576 ranges. The first of the nodes are down.
func largeState(b *testing.B, down int) *transition.State {
	const nodes, ranges = 1000, 1 << 20
	d := &ring.Delta{Name: "r", UID: "u", Epoch: epoch, Phase: ring.Stable, Settings: new(ring.Defaults())}
	leases := map[string]lease.Lease{}
	for i := range nodes {
		id := fmt.Sprintf("node-%04d", i)
		d.Nodes = append(d.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active, Storage: id, Up: i >= down})
		if i >= down {
			leases[id] = lease.Lease{Claim: lease.Claim{Storage: id}, Report: lease.Report{Ack: epoch}}
		}
	}
	for i := range ranges {
		d.Ranges = append(d.Ranges, ring.Range{Span: ring.PartitionSpan(i, ranges), Version: epoch, Owners: []string{d.Nodes[i*7%nodes].ID}})
	}
	r, err := ring.Build(d)
	require.NoError(b, err)
	s := transition.NewState(r)
	s.Leases = leases
	s.Index.Count("") // renewals have built the index
	return s
}

func BenchmarkLargeRing(b *testing.B) {
	for _, down := range []int{0, 1, 333} {
		s := largeState(b, down)
		facts := availability.Gather(s, epoch)
		b.Run(fmt.Sprintf("down=%d/gather", down), func(b *testing.B) {
			for b.Loop() {
				availability.Gather(s, epoch).Equal(facts)
			}
		})
		b.Run(fmt.Sprintf("down=%d/report", down), func(b *testing.B) {
			for b.Loop() {
				facts.Report()
			}
		})
		b.Run(fmt.Sprintf("down=%d/stoppable", down), func(b *testing.B) {
			for b.Loop() {
				facts.Stoppable([]string{"node-0999"})
			}
		})
	}
}
