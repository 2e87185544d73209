package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ringward/ringward/coordinator/admission"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/transition"
)

// ReportLoad replaces a reporter's last report.
func (c *Coordinator) ReportLoad(ctx context.Context, name string, report traffic.LoadReport) (traffic.LoadReceipt, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return traffic.LoadReceipt{}, err
	}
	if report.UID != "" && report.UID != snap.Ring.UID() {
		return traffic.LoadReceipt{}, refusal.Conflict.Errorf("the report is for another ring named %s than this one, whose uid is %s", name, snap.Ring.UID())
	}
	if err := checkReport(&report, snap.Ring.Settings().Partitions); err != nil {
		return traffic.LoadReceipt{}, refusal.Invalid.Wrap(err)
	}
	return traffic.LoadReceipt{Every: ring.Duration(c.config.LoadPeriod)}, c.loads.Put(ctx, snap.Ring, pack(&report, snap.Ring))
}

// checkReport also sorts the partitions.
func checkReport(report *traffic.LoadReport, partitions int) error {
	badRate := func(rate float64) bool { return !(rate >= 0 && rate <= traffic.MaxRate) }
	switch {
	case report.Reporter == "":
		return errors.New("reporter is missing: give a name that stays the same from one report to the next")
	case badRate(report.Grain):
		return fmt.Errorf("grain must be from 0 to %g, not %v", traffic.MaxRate, report.Grain)
	}
	slices.SortFunc(report.Partitions, func(a, b traffic.PartitionRate) int { return cmp.Compare(a.Partition, b.Partition) })
	for i, p := range report.Partitions {
		switch {
		case p.Partition < 0 || p.Partition >= partitions:
			return fmt.Errorf("there is no partition %d: the ring's are 0 to %d", p.Partition, partitions-1)
		case i > 0 && report.Partitions[i-1].Partition == p.Partition:
			return fmt.Errorf("partition %d is named twice: name each once", p.Partition)
		case badRate(p.Rate):
			return fmt.Errorf("the rate of partition %d must be from 0 to %g, not %v", p.Partition, traffic.MaxRate, p.Rate)
		}
	}
	for i, key := range report.Keys {
		switch {
		case key.Key == "" && key.Hash == nil:
			return fmt.Errorf("keys[%d] needs a key or a hash", i)
		case len(key.Key) > traffic.MaxLoadKey:
			return fmt.Errorf("keys[%d] is %d bytes long, and the limit is %d: send its hash, with its beginning as key", i, len(key.Key), traffic.MaxLoadKey)
		case badRate(key.Rate):
			return fmt.Errorf("the rate of keys[%d] must be from 0 to %g, not %v", i, traffic.MaxRate, key.Rate)
		}
	}
	return ring.CheckText("reporter", report.Reporter, ring.MaxText)
}

func pack(report *traffic.LoadReport, r *ring.Ring) *transition.LoadReport {
	keys := make([]transition.KeyLoad, len(report.Keys))
	for i, key := range report.Keys {
		if keys[i] = (transition.KeyLoad{Hash: r.Hash(key.Key), Key: key.Key, Rate: key.Rate}); key.Hash != nil {
			keys[i].Hash = uint64(*key.Hash)
		}
	}
	return &transition.LoadReport{
		Reporter: report.Reporter, Grain: report.Grain, Keys: hottestKeys(keys),
		Rates: transition.PackRates(func(yield func(int, float64) bool) {
			for _, p := range report.Partitions {
				if !yield(p.Partition, p.Rate) {
					return
				}
			}
		}),
	}
}

// hottestKeys adds keys up by hash.
func hottestKeys(keys []transition.KeyLoad) []transition.KeyLoad {
	sums := map[uint64]transition.KeyLoad{}
	for _, key := range keys {
		if sum := sums[key.Hash]; key.Rate > 0 {
			sums[key.Hash] = transition.KeyLoad{Hash: key.Hash, Key: cmp.Or(sum.Key, key.Key), Rate: sum.Rate + key.Rate}
		}
	}
	keys = slices.SortedFunc(maps.Values(sums), func(a, b transition.KeyLoad) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Hash, b.Hash))
	})
	return slices.Clone(keys[:min(len(keys), traffic.MaxLoadKeys)])
}

// Load adds up a ring's reports.
func (c *Coordinator) Load(ctx context.Context, name string) (traffic.Load, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return traffic.Load{}, err
	}
	turn, err := c.gate.Enter(ctx, admission.Job{Large: snap.Ring.Settings().Partitions > largeSize || hasManyRanges(snap.Ring)})
	if err != nil {
		return traffic.Load{}, err
	}
	defer turn.Release()
	reports, newest, err := c.loads.Get(ctx, snap.Ring)
	if err != nil {
		return traffic.Load{}, err
	}
	sample := transition.SumLoad(reports, snap.Ring.Settings().Partitions)
	load := describe(snap.Ring, reports, sample)
	excess, why := snap.Overloaded(sample)
	if held := c.desk(snap).held.Load(); len(excess) > 0 && held != nil && c.Leading() {
		why = cmp.Or(*held, why)
	}
	load.Time, load.Balancing = newest, why
	return load, nil
}

func describe(r *ring.Ring, reports []*transition.LoadReport, sample transition.LoadSample) traffic.Load {
	count, loads := r.Settings().Partitions, placement.MeasureLoad(r, sample.Rates)
	load := traffic.Load{
		Epoch: r.Epoch(), BalanceBy: r.Settings().BalanceBy, Reporters: len(reports), Rate: rounded(sample.Total), Imbalance: rounded(loads.Imbalance),
		Nodes: []traffic.NodeLoad{}, Partitions: []traffic.HotPartition{}, Keys: []traffic.HotKey{},
	}
	largest := 0.0
	for _, n := range loads.Nodes {
		load.Nodes, largest = append(load.Nodes, traffic.NodeLoad{ID: n.ID, Rate: rounded(n.Load), Fair: rounded(n.Fair)}), max(largest, n.Fair)
	}
	for p, rate := range sample.Rates {
		at := len(load.Partitions)
		for at > 0 && rate > sample.Rates[load.Partitions[at-1].Partition] {
			at--
		}
		if rate > 0 && at < traffic.MaxLoadKeys {
			owner, _ := r.OwnerOfHash(ring.PartitionSpan(p, count).First)
			kept := load.Partitions[:min(len(load.Partitions), traffic.MaxLoadKeys-1)]
			load.Partitions = slices.Insert(kept, at, traffic.HotPartition{Partition: p, Rate: rounded(rate), Owner: owner.ID})
		}
	}
	var keys []transition.KeyLoad
	for _, report := range reports {
		keys = append(keys, report.Keys...)
	}
	for _, key := range hottestKeys(keys) {
		owner, _ := r.OwnerOfHash(key.Hash)
		load.Keys = append(load.Keys, traffic.HotKey{
			Key: key.Key, Hash: key.Hash, Partition: ring.Partition(key.Hash, count), Rate: rounded(key.Rate), Owner: owner.ID,
			TooHot: largest > 0 && rounded(key.Rate/float64(loads.Serving)) > rounded(largest),
		})
	}
	return load
}

// rounded hides the error that packing adds, so that a reported 0.1 reads as 0.1.
func rounded(rate float64) float64 {
	rate, _ = strconv.ParseFloat(strconv.FormatFloat(rate, 'g', 6, 64), 64)
	return rate
}
