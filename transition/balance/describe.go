package balance

import (
	"slices"
	"strconv"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/ring/traffic"
)

// Describe lays reports and their sum over a ring, for people to read. It leaves
// Time and Balancing to the caller.
func Describe(r *ring.Ring, reports []*Report, sample Sample, drained ...string) traffic.Load {
	loads := placement.MeasureLoad(r, sample.Rates, drained...)
	nodes := []traffic.NodeLoad{}
	for _, n := range loads.Nodes {
		nodes = append(nodes, traffic.NodeLoad{ID: n.ID, Rate: rounded(n.Load), Fair: rounded(n.Fair)})
	}
	load := traffic.Load{
		Epoch:      r.Epoch(),
		BalanceBy:  r.Settings().BalanceBy,
		Reporters:  len(reports),
		Rate:       rounded(sample.Total),
		Imbalance:  rounded(loads.Imbalance),
		Nodes:      nodes,
		Partitions: hotPartitions(r, sample.Rates),
		Keys:       hotKeys(r, reports, loads),
	}
	if len(load.Keys) > 0 && load.Keys[0].TooHot {
		load.Advice = "Such a key alone exceeds a node's fair share, so moving it would not help. " +
			"Spread reads over replicas, coalesce or cache them, or split the key."
	}
	return load
}

// hotPartitions returns the hottest partitions first. It keeps a short list
// sorted, since sorting all partitions would cost far more.
func hotPartitions(r *ring.Ring, rates []float64) []traffic.HotPartition {
	var hottest []int
	for p, rate := range rates {
		rank := len(hottest)
		for rank > 0 && rate > rates[hottest[rank-1]] {
			rank--
		}
		if rate > 0 && rank < traffic.MaxLoadKeys {
			hottest = slices.Insert(hottest, rank, p)
			hottest = hottest[:min(len(hottest), traffic.MaxLoadKeys)]
		}
	}
	hot := []traffic.HotPartition{}
	for _, p := range hottest {
		owner, _ := r.OwnerOfHash(ring.PartitionSpan(p, r.Settings().Partitions).First)
		hot = append(hot, traffic.HotPartition{Partition: p, Rate: rounded(rates[p]), Owner: owner.ID})
	}
	return hot
}

func hotKeys(r *ring.Ring, reports []*Report, loads placement.Loads) []traffic.HotKey {
	var keys []KeyRate
	for _, report := range reports {
		keys = append(keys, report.Keys...)
	}
	largestShare := 0.0
	for _, n := range loads.Nodes {
		largestShare = max(largestShare, n.Fair)
	}
	hot := []traffic.HotKey{}
	for _, key := range hottestKeys(keys) {
		owner, _ := r.OwnerOfHash(key.Hash)
		perOwner := key.Rate / float64(loads.Serving)
		hot = append(hot, traffic.HotKey{
			Key:       key.Key,
			Partial:   key.Key != "" && r.Hash(key.Key) != key.Hash,
			Hash:      key.Hash,
			Partition: ring.Partition(key.Hash, r.Settings().Partitions),
			Rate:      rounded(key.Rate),
			Owner:     owner.ID,
			TooHot:    largestShare > 0 && rounded(perOwner) > rounded(largestShare),
		})
	}
	return hot
}

// rounded keeps six digits. That hides the error which packing adds, so that a
// reported 0.1 reads as 0.1.
func rounded(rate float64) float64 {
	rate, _ = strconv.ParseFloat(strconv.FormatFloat(rate, 'g', 6, 64), 64)
	return rate
}
