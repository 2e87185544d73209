package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/transition"
)

var (
	epoch        = ofRing("ringward_ring_epoch", "The present epoch.")
	phase        = ofRing("ringward_ring_phase", "1 for the present phase, and 0 for the others.", "phase")
	phaseAge     = ofRing("ringward_ring_phase_age_seconds", "How long the running transition has been in its phase; 0 when there is none.")
	moving       = ofRing("ringward_ring_moving_ratio", "The fraction of the hash space that is changing hands.")
	short        = ofRing("ringward_ring_short_of_replicas_ratio", "The fraction of the hash space with fewer owners than replicas asks for.")
	unavailable  = ofRing("ringward_ring_unavailable_ratio", "The fraction of the hash space that cannot be read, or cannot be written; 1 for a ring with no members.")
	degraded     = ofRing("ringward_ring_degraded_ratio", "The fraction of the hash space with a replica that is down, missing or behind. It includes what is unavailable.")
	held         = ofRing("ringward_ring_held", "1 while a restored ring waits for an operator.")
	damaged      = ofRing("ringward_ring_damaged", "1 while the ring's keys cannot be read; it then has no other series.")
	nodes        = ofRing("ringward_ring_nodes", "Members.")
	nodesDown    = ofRing("ringward_ring_nodes_down", "Members that are down.")
	openChanges  = ofRing("ringward_ring_open_changes", "Changes that are pending or running.")
	oldestChange = ofRing("ringward_ring_oldest_change_age_seconds", "How long the oldest open change has been open; 0 when there is none.")
	nodeShare    = ofRing("ringward_node_share_ratio", "The fraction of the hash space of which a node holds a replica.", "node")
	unacquired   = ofRing("ringward_node_unacquired_partitions", "Partitions that a node owns and cannot serve, because Acquire fails or hangs. Absent while there are none.", "node")
	nodeUp       = ofRing("ringward_node_up", "1 while a node is up.", "node")
)

func ofRing(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"ring"}, labels...), nil)
}

// rings makes its series afresh on each scrape, so none outlives its ring or node.
type rings struct {
	coordinator *coordinator.Coordinator
	shown       func(ring string) bool
}

// Describe sends nothing, which tells the registry to check the series as they come.
func (rings) Describe(chan<- *prometheus.Desc) {}

func (r rings) Collect(out chan<- prometheus.Metric) {
	states, damages := r.coordinator.States()
	for _, damage := range damages {
		if r.shown(damage.Ring) {
			out <- prometheus.MustNewConstMetric(damaged, prometheus.GaugeValue, 1, damage.Ring)
		}
	}
	for _, state := range states {
		if r.shown(state.Ring.Name()) {
			collect(state, r.coordinator.Availability(state), out)
		}
	}
}

func collect(state *transition.State, report health.Report, out chan<- prometheus.Metric) {
	r := wire.RingOf(state.Ring)
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{r.Name}, labels...)...)
	}
	for _, p := range []ring.Phase{ring.Announce, ring.Transfer, ring.Cutover, ring.Stable} {
		gauge(phase, oneIf(p == r.Phase), string(p))
	}
	var down float64
	for _, n := range r.Nodes {
		if !n.Up {
			down++
		}
		gauge(nodeUp, oneIf(n.Up), n.ID)
		gauge(nodeShare, n.Share, n.ID)
		unserved := state.Leases[n.ID].Report.Unserved
		if unserved != nil {
			gauge(unacquired, float64(unserved.Count), n.ID)
		}
	}
	var inPhase, oldestOpen time.Duration
	if state.Active != nil {
		inPhase = time.Since(state.Active.Since)
	}
	if len(state.Open) > 0 {
		oldestOpen = time.Since(state.Open[0].Asked)
	}
	gauge(epoch, float64(r.Epoch))
	gauge(phaseAge, max(inPhase, 0).Seconds()) // another coordinator's clock may be ahead
	gauge(moving, r.Moving)
	gauge(short, r.ShortOfReplicas)
	gauge(unavailable, report.Unavailable)
	gauge(degraded, report.Degraded)
	gauge(held, oneIf(r.Held != 0))
	gauge(damaged, 0)
	gauge(nodes, float64(len(r.Nodes)))
	gauge(nodesDown, down)
	gauge(openChanges, float64(len(state.Open)))
	gauge(oldestChange, max(oldestOpen, 0).Seconds())
}
