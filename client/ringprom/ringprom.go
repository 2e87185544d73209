// Package ringprom gives the metrics of clients and nodes to Prometheus. It serves no
// page. No other package under client links Prometheus.
//
//	collector := ringprom.New()
//	prometheus.MustRegister(collector)
//	config.Metrics = collector // in client.Config or node.Config
package ringprom

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringward/ringward/client/metrics"
)

// series is one metric's description.
type series struct {
	*prometheus.Desc
	nodesOnly bool
}

func describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("ringward_"+name, help, []string{"ring", "node"}, nil)
}

func ofAll(name, help string) series { return series{Desc: describe("client_"+name, help)} }
func ofNodes(name, help string) series {
	return series{Desc: describe("member_"+name, help), nodesOnly: true}
}

var (
	epoch        = ofAll("epoch", "The epoch that lookups answer from.")
	outOfContact = ofAll("out_of_contact_seconds", "The time since a coordinator was heard from, or 0 while connected.")
	owned        = ofNodes("owned_ratio", "The share of all hashes for which the node serves reads.")

	counters = [metrics.Counters]series{
		metrics.RefusalsReceived: ofAll("refusals_total", "Attempts that were refused or not sent, and so had no effect."),
		metrics.UnknownOutcomes:  ofAll("unknown_outcomes_total", "Attempts that may or may not have taken effect."),
		metrics.Retries:          ofAll("retries_total", "Attempts made again after a failure or a change of route."),
		metrics.ReadRepairs:      ofAll("read_repairs_total", "Values that reads sent to replicas which had older ones."),
		metrics.RefusalsSent:     ofNodes("refusals_total", "Requests that the guard refused."),
		metrics.Repairs:          ofNodes("repairs_total", "Comparisons with another replica that were finished."),
		metrics.BytesCopiedIn:    ofNodes("copied_in_bytes_total", "Bytes received from other nodes, for moves and repair."),
		metrics.BytesCopiedOut:   ofNodes("copied_out_bytes_total", "Bytes sent to other nodes, for moves and repair."),
	}
)

// Collector is a metrics.Hook and a prometheus.Collector. One is enough for all clients
// and nodes of a process. Clients of the same ring share their series: counts add up, and
// the gauges are the worst of any. A series ends when the last that has it is closed.
type Collector struct {
	mu     sync.Mutex
	groups map[metrics.Source]*group
}

// group is the clients or nodes that have the same labels.
type group struct {
	counts [metrics.Counters]atomic.Uint64
	// open needs the Collector's lock.
	open []*recorder
}

type recorder struct {
	collector *Collector
	source    metrics.Source
	group     *group
	gauges    func() metrics.Gauges
}

// New returns a Collector, which has yet to be registered.
func New() *Collector { return &Collector{groups: map[metrics.Source]*group{}} }

// Open implements metrics.Hook.
func (c *Collector) Open(source metrics.Source, gauges func() metrics.Gauges) metrics.Recorder {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.groups[source] == nil {
		c.groups[source] = &group{}
	}
	r := &recorder{collector: c, source: source, group: c.groups[source], gauges: gauges}
	r.group.open = append(r.group.open, r)
	return r
}

func (r *recorder) Add(counter metrics.Counter, amount uint64) { r.group.counts[counter].Add(amount) }

func (r *recorder) Close() {
	r.collector.mu.Lock()
	defer r.collector.mu.Unlock()
	r.group.open = slices.DeleteFunc(r.group.open, func(other *recorder) bool { return other == r })
	if len(r.group.open) == 0 {
		delete(r.collector.groups, r.source)
	}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, s := range append([]series{epoch, outOfContact, owned}, counters[:]...) {
		descriptions <- s.Desc
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(samples chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for source, g := range c.groups {
		send := func(s series, kind prometheus.ValueType, value float64) {
			if source.Node != "" || !s.nodesOnly {
				samples <- prometheus.MustNewConstMetric(s.Desc, kind, value, source.Ring, source.Node)
			}
		}
		gauges := g.worstGauges()
		send(epoch, prometheus.GaugeValue, float64(gauges.Epoch))
		send(outOfContact, prometheus.GaugeValue, gauges.OutOfContact.Seconds())
		send(owned, prometheus.GaugeValue, gauges.Owned)
		for counter, s := range counters {
			send(s, prometheus.CounterValue, float64(g.counts[counter].Load()))
		}
	}
}

func (g *group) worstGauges() metrics.Gauges {
	worst := g.open[0].gauges()
	for _, r := range g.open[1:] {
		gauges := r.gauges()
		worst.Epoch = min(worst.Epoch, gauges.Epoch)
		worst.OutOfContact = max(worst.OutOfContact, gauges.OutOfContact)
		worst.Owned = min(worst.Owned, gauges.Owned)
	}
	return worst
}
