package transition_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/transition"
	"github.com/ringward/ringward/transition/balance"
)

// These tests run the package balance together with the state machine, as a leader does.

const loadPeriod = 5 * time.Second

// loadedWorld is a world whose ring is balanced by load.
type loadedWorld struct {
	*world
	// traffic is each partition's true rate, and reports what is reported of it.
	traffic []float64
	reports func() []*balance.Report

	balancer balance.Balancer
	// rebalances counts those that were stored, and moved adds up what they moved.
	rebalances int
	moved      float64
	// whyNot is what the balancer said at its last look.
	whyNot string
}

type ringSize struct{ nodes, partitions, replicas int }

func newLoadedWorld(t *testing.T, handoff ring.Handoff, size ringSize) *loadedWorld {
	settings := ring.Defaults()
	settings.Handoff = handoff
	settings.Overlap = 0
	settings.BalanceBy = ring.ByLoad
	settings.Partitions = size.partitions
	settings.Replicas = size.replicas
	l := &loadedWorld{world: newWorld(t, settings), traffic: make([]float64, size.partitions)}
	var join change.Batch
	for i := range size.nodes {
		id := fmt.Sprint("n", i)
		join.Join = append(join.Join, change.Member{ID: id, Fields: change.Fields{Addr: id}})
		if settings.Leased() {
			l.start(id, lease.Claim{Storage: id})
		}
	}
	_, err := l.submit(join, "operator")
	require.NoError(t, err)
	l.finish()
	// Zipf's law over 100,000 keys, less the very hottest, which no placement helps.
	random := rand.New(rand.NewPCG(1, 1))
	for rank := range 100_000 {
		l.traffic[random.IntN(size.partitions)] += 1e4 / float64(rank+4)
	}
	l.reports = func() []*balance.Report { return []*balance.Report{reportOf("client", l.traffic)} }
	return l
}

func reportOf(reporter string, rates []float64) *balance.Report {
	return &balance.Report{Reporter: reporter, Rates: transition.PackRates(slices.All(rates))}
}

// reportsByNode has each node but one report the partitions whose primary it is.
func (l *loadedWorld) reportsByNode(silent string) (reports []*balance.Report) {
	for _, n := range l.state.Ring.Nodes() {
		rates := make([]float64, len(l.traffic))
		for p := range rates {
			if l.primary(p) == n.ID {
				rates[p] = l.traffic[p]
			}
		}
		if n.ID != silent {
			reports = append(reports, reportOf(n.ID, rates))
		}
	}
	return reports
}

func (l *loadedWorld) primary(p int) string {
	return l.state.Ring.RangeOf(ring.PartitionSpan(p, len(l.traffic)).First).Owners[0]
}

// heat multiplies the traffic of a node's partitions.
func (l *loadedWorld) heat(id string, factor float64) {
	for p := range l.traffic {
		if l.primary(p) == id {
			l.traffic[p] *= factor
		}
	}
}

func (l *loadedWorld) sample() balance.Sample {
	return balance.Sum(l.reports(), len(l.traffic))
}

func (l *loadedWorld) imbalance() float64 {
	return placement.MeasureLoad(l.state.Ring, l.traffic).Imbalance
}

// run does as the leader does, and returns how many rebalances it stored.
func (l *loadedWorld) run(d time.Duration) int {
	before := l.rebalances
	for range d / loadPeriod {
		l.clock.Now = l.clock.Now.Add(loadPeriod)
		l.rest(0)
		if due, _ := l.balancer.Due(l.state, l.clock, loadPeriod); !due {
			continue
		}
		c, whyNot := l.balancer.Look(l.state, l.sample())
		l.whyNot = whyNot
		if c == nil {
			continue
		}
		was := l.state.Ring
		_, err := l.submit(c.Batch, transition.Coordinator)
		require.NoError(l.t, err)
		l.edit(func(s *transition.State) { s.Open[len(s.Open)-1].Load = c.Load })
		l.finish()
		moves, _ := ring.Diff(was.Ranges(), l.state.Ring.Ranges())
		require.NotEmpty(l.t, moves, "a rebalance that moves nothing was stored")
		for _, move := range moves {
			l.moved += move.Fraction()
		}
		l.rebalances++
	}
	return l.rebalances - before
}

func TestLoadOverASimulatedDay(t *testing.T) {
	for _, c := range []change.Settings{{Handoff: ring.Timed, Replicas: 1}, {Handoff: ring.Timed, Replicas: 3}, {Handoff: ring.Shared, Replicas: 3}} {
		t.Run(fmt.Sprintf("%s, %d replicas", c.Handoff, c.Replicas), func(t *testing.T) {
			l := newLoadedWorld(t, c.Handoff, ringSize{nodes: 20, partitions: 512, replicas: c.Replicas})
			random := rand.New(rand.NewPCG(2, 2))
			noisy := make([]float64, len(l.traffic))
			l.reports = func() []*balance.Report {
				// Days are three times as busy as nights, and each rate is up to a fifth off.
				tide := 2 + math.Sin(2*math.Pi*float64(l.clock.Now.Unix()%86400)/86400)
				for p, rate := range l.traffic {
					noisy[p] = rate * tide * (0.8 + 0.4*random.Float64())
				}
				return []*balance.Report{reportOf("client", noisy)}
			}
			require.Greater(t, l.imbalance(), 1.15)
			assert.Zero(t, l.run(55*time.Second), "the imbalance must last")
			assert.InDelta(t, 2, l.run(30*time.Minute), 1)
			assert.Less(t, l.imbalance(), 1.06)
			assert.Zero(t, l.run(24*time.Hour), "steady traffic with noise")

			for _, id := range []string{"n3", "n7"} {
				l.heat(id, 2)
				require.Greater(t, l.imbalance(), 1.15)
				assert.Positive(t, l.run(90*time.Second), "a hot spot that shifts")
				l.run(30 * time.Minute)
				assert.Less(t, l.imbalance(), 1.07)
			}
		})
	}
}

func TestLoadThatComesAndGoesMovesNothing(t *testing.T) {
	l := newLoadedWorld(t, ring.Timed, ringSize{nodes: 5, partitions: 256, replicas: 1})
	l.run(5 * time.Minute)
	for range 20 {
		l.heat("n1", 4)
		assert.Zero(t, l.run(50*time.Second))
		l.heat("n1", 0.25)
		assert.Zero(t, l.run(10*time.Second))
	}
}

func TestLoadThatKeepsShiftingIsFollowedWithinABudget(t *testing.T) {
	l := newLoadedWorld(t, ring.Timed, ringSize{nodes: 5, partitions: 256, replicas: 1})
	usual := slices.Clone(l.traffic)
	said := map[string]bool{}
	for i := range 60 { // three hours
		copy(l.traffic, usual)
		l.heat(fmt.Sprint("n", i%5), 3)
		l.run(3 * time.Minute)
		said[l.whyNot] = true
	}
	assert.Greater(t, l.rebalances, 3)
	// The budget starts at 10% and gains 10% an hour, and a rebalance costs at least 2.5%.
	assert.LessOrEqual(t, l.rebalances, 4+3*4)
	assert.LessOrEqual(t, l.moved, 0.1+3*0.1)
	assert.Contains(t, fmt.Sprint(said), "budget for movement")
}

func TestLoadThatCannotBeImprovedStoresNoChange(t *testing.T) {
	l := newLoadedWorld(t, ring.Timed, ringSize{nodes: 2, partitions: 3, replicas: 1})
	copy(l.traffic, []float64{100, 100, 100})
	require.Greater(t, l.imbalance(), 1.3)
	assert.Zero(t, l.run(time.Hour))
	assert.Contains(t, l.whyNot, "no move within the rules would help")
}

func TestLoadThatMayBeChanceMovesNothing(t *testing.T) {
	l := newLoadedWorld(t, ring.Timed, ringSize{nodes: 20, partitions: 512, replicas: 1})
	report := reportOf("client", l.traffic)
	l.reports = func() []*balance.Report { return []*balance.Report{report} }
	report.Grain = 1000 // about five requests a node
	assert.Zero(t, l.run(10*time.Minute))
	report.Grain = 0.1
	assert.Equal(t, 1, l.run(time.Minute))
}

func TestLoadWaitsOutOutagesAndPartialReports(t *testing.T) {
	skewed := func(handoff ring.Handoff) *loadedWorld {
		l := newLoadedWorld(t, handoff, ringSize{nodes: 5, partitions: 64, replicas: 1})
		for p := range l.traffic {
			l.traffic[p] = 10
		}
		l.heat("n0", 2)
		return l
	}
	t.Run("a node that does not report", func(t *testing.T) {
		l := skewed(ring.Shared)
		silent := "n2"
		l.reports = func() []*balance.Report { return l.reportsByNode(silent) }
		assert.Zero(t, l.run(20*time.Minute))
		_, why := balance.Overloaded(l.state, l.sample())
		assert.Equal(t, "waiting for node n2 to report its load", why)
		assert.Nil(t, balance.WithLoad(l.state, l.sample()).Load, "nor do joins and leaves go by it")
		silent = ""
		assert.Equal(t, 1, l.run(time.Minute))
	})
	t.Run("a node that is down", func(t *testing.T) {
		l := skewed(ring.Shared)
		l.stop("n2")
		assert.Zero(t, l.run(20*time.Minute))
		l.start("n2", lease.Claim{Storage: "n2"})
		assert.Equal(t, 1, l.run(time.Minute))
	})
	t.Run("a large reporter that stops", func(t *testing.T) {
		l := skewed(ring.Timed)
		silent := ""
		l.heat("n0", 0.5)
		l.reports = func() []*balance.Report { return l.reportsByNode(silent) }
		assert.Zero(t, l.run(time.Minute))
		silent = "n2"
		assert.Zero(t, l.run(10*time.Minute))
		assert.Contains(t, l.whyNot, "waiting for n2")
		assert.Equal(t, 1, l.run(time.Minute), "it is not waited for for ever")
	})
	t.Run("a coordinator that was away", func(t *testing.T) {
		l := skewed(ring.Timed)
		assert.Zero(t, l.run(50*time.Second))
		l.clock.UninterruptedSince = l.clock.Now.Add(time.Second)
		assert.Zero(t, l.run(50*time.Second))
		assert.Equal(t, 1, l.run(10*time.Second))
	})
}
