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
)

const loadPeriod = 5 * time.Second

// loaded is a world whose ring is balanced by load.
type loaded struct {
	*world
	// traffic is each partition's true rate, and reports what is reported of it.
	traffic    []float64
	reports    func() []*transition.LoadReport
	rebalances int
	changed    float64
	held       string
}

func newLoaded(t *testing.T, handoff ring.Handoff, nodes, partitions, replicas int) *loaded {
	settings := ring.Defaults()
	settings.Handoff, settings.Overlap, settings.BalanceBy = handoff, 0, ring.ByLoad
	settings.Partitions, settings.Replicas = partitions, replicas
	l := &loaded{world: newWorld(t, settings), traffic: make([]float64, partitions)}
	var join change.Batch
	for i := range nodes {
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
		l.traffic[random.IntN(partitions)] += 1e4 / float64(rank+4)
	}
	l.reports = func() []*transition.LoadReport { return []*transition.LoadReport{reportOf("client", l.traffic)} }
	return l
}

func reportOf(reporter string, rates []float64) *transition.LoadReport {
	return &transition.LoadReport{Reporter: reporter, Rates: transition.PackRates(slices.All(rates))}
}

// byNode has each node report what it leads, but for one.
func (l *loaded) byNode(silent string) (reports []*transition.LoadReport) {
	for _, n := range l.state.Ring.Nodes() {
		rates := make([]float64, len(l.traffic))
		for p := range rates {
			if l.leader(p) == n.ID {
				rates[p] = l.traffic[p]
			}
		}
		if n.ID != silent {
			reports = append(reports, reportOf(n.ID, rates))
		}
	}
	return reports
}

func (l *loaded) leader(p int) string {
	return l.state.Ring.RangeOf(ring.PartitionSpan(p, len(l.traffic)).First).Owners[0]
}

// heat multiplies the traffic of a node's partitions.
func (l *loaded) heat(id string, factor float64) {
	for p := range l.traffic {
		if l.leader(p) == id {
			l.traffic[p] *= factor
		}
	}
}

func (l *loaded) sample() transition.LoadSample {
	return transition.SumLoad(l.reports(), len(l.traffic))
}
func (l *loaded) imbalance() float64 { return placement.MeasureLoad(l.state.Ring, l.traffic).Imbalance }

// run does as the leader does, and returns how many rebalances it stored.
func (l *loaded) run(d time.Duration) int {
	before := l.rebalances
	for range d / loadPeriod {
		l.clock.Now = l.clock.Now.Add(loadPeriod)
		if l.rest(0); !l.machine.LoadDue(l.state, loadPeriod) {
			continue
		}
		var c *transition.Change
		if c, l.held = l.machine.Balance(l.state, l.sample()); c == nil {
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
			l.changed += move.Fraction()
		}
		l.rebalances++
	}
	return l.rebalances - before
}

func TestLoadOverASimulatedDay(t *testing.T) {
	for _, c := range []change.Settings{{Handoff: ring.Timed, Replicas: 1}, {Handoff: ring.Timed, Replicas: 3}, {Handoff: ring.Shared, Replicas: 3}} {
		t.Run(fmt.Sprintf("%s, %d replicas", c.Handoff, c.Replicas), func(t *testing.T) {
			l := newLoaded(t, c.Handoff, 20, 512, c.Replicas)
			random, noisy := rand.New(rand.NewPCG(2, 2)), make([]float64, len(l.traffic))
			l.reports = func() []*transition.LoadReport {
				// Days are three times as busy as nights, and each rate is up to a fifth off.
				tide := 2 + math.Sin(2*math.Pi*float64(l.clock.Now.Unix()%86400)/86400)
				for p, rate := range l.traffic {
					noisy[p] = rate * tide * (0.8 + 0.4*random.Float64())
				}
				return []*transition.LoadReport{reportOf("client", noisy)}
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
	l := newLoaded(t, ring.Timed, 5, 256, 1)
	l.run(5 * time.Minute)
	for range 20 {
		l.heat("n1", 4)
		assert.Zero(t, l.run(50*time.Second))
		l.heat("n1", 0.25)
		assert.Zero(t, l.run(10*time.Second))
	}
}

func TestLoadThatKeepsShiftingIsFollowedWithinABudget(t *testing.T) {
	l := newLoaded(t, ring.Timed, 5, 256, 1)
	usual, said := slices.Clone(l.traffic), map[string]bool{}
	for i := range 60 { // three hours
		copy(l.traffic, usual)
		l.heat(fmt.Sprint("n", i%5), 3)
		l.run(3 * time.Minute)
		said[l.held] = true
	}
	assert.Greater(t, l.rebalances, 3)
	assert.LessOrEqual(t, l.rebalances, 4+3*4)
	assert.LessOrEqual(t, l.changed, 0.1+3*0.1)
	assert.Contains(t, fmt.Sprint(said), "budget for movement")
}

func TestLoadThatCannotBeImprovedStoresNoChange(t *testing.T) {
	l := newLoaded(t, ring.Timed, 2, 3, 1)
	copy(l.traffic, []float64{100, 100, 100})
	require.Greater(t, l.imbalance(), 1.3)
	assert.Zero(t, l.run(time.Hour))
	assert.Contains(t, l.held, "no move within the rules would help")
}

func TestLoadThatMayBeChanceMovesNothing(t *testing.T) {
	l := newLoaded(t, ring.Timed, 20, 512, 1)
	report := reportOf("client", l.traffic)
	l.reports = func() []*transition.LoadReport { return []*transition.LoadReport{report} }
	report.Grain = 1000 // about five requests a node
	assert.Zero(t, l.run(10*time.Minute))
	report.Grain = 0.1
	assert.Equal(t, 1, l.run(time.Minute))
}

func TestLoadWaitsOutOutagesAndPartialReports(t *testing.T) {
	skewed := func(handoff ring.Handoff) *loaded {
		l := newLoaded(t, handoff, 5, 64, 1)
		for p := range l.traffic {
			l.traffic[p] = 10
		}
		l.heat("n0", 2)
		return l
	}
	t.Run("a node that does not report", func(t *testing.T) {
		l, silent := skewed(ring.Shared), "n2"
		l.reports = func() []*transition.LoadReport { return l.byNode(silent) }
		assert.Zero(t, l.run(20*time.Minute))
		_, why := l.state.Overloaded(l.sample())
		assert.Equal(t, "waiting for node n2 to report its load", why)
		assert.Nil(t, l.state.WithLoad(l.sample()).Load, "nor do joins and leaves go by it")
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
	t.Run("a weighty reporter that stops", func(t *testing.T) {
		l, silent := skewed(ring.Timed), ""
		l.heat("n0", 0.5)
		l.reports = func() []*transition.LoadReport { return l.byNode(silent) }
		assert.Zero(t, l.run(time.Minute))
		silent = "n2"
		assert.Zero(t, l.run(10*time.Minute))
		assert.Contains(t, l.held, "waiting for n2")
		assert.Equal(t, 1, l.run(time.Minute), "it is not waited for for ever")
	})
	t.Run("a coordinator that was away", func(t *testing.T) {
		l := skewed(ring.Timed)
		assert.Zero(t, l.run(50*time.Second))
		l.clock.Steady = l.clock.Now.Add(time.Second)
		assert.Zero(t, l.run(50*time.Second))
		assert.Equal(t, 1, l.run(10*time.Second))
	})
}

func TestALoadReportDiffersOnlyByMoreThanChance(t *testing.T) {
	l := newLoaded(t, ring.Timed, 5, 256, 1)
	random := rand.New(rand.NewPCG(3, 3))
	counted := func() *transition.LoadReport { // over ten seconds
		rates := make([]float64, len(l.traffic))
		for p, rate := range l.traffic {
			rates[p] = max(rate+random.NormFloat64()*math.Sqrt(rate/10), 0)
		}
		report := reportOf("client", rates)
		report.Grain = 0.1
		return report
	}
	first := counted()
	for range 200 {
		require.False(t, counted().Differs(first, l.state.Ring))
	}
	withKey := *first
	withKey.Keys = []transition.KeyLoad{{Hash: 1, Rate: 1000}}
	assert.True(t, withKey.Differs(first, l.state.Ring))
	l.heat("n1", 1.05)
	assert.True(t, counted().Differs(first, l.state.Ring))
}
