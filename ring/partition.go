package ring

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// ErrNoSuchPartition means that a ring has no partition of some number, or none at all.
var ErrNoSuchPartition = errors.New("no such partition")

// NumPartitions returns how many partitions the ring has. They are numbered from zero,
// and their number never changes. Only the balanced placement has any.
func (r *Ring) NumPartitions() int {
	if r.settings.Placement != Balanced {
		return 0
	}
	return r.settings.Partitions
}

// CheckPartitioned says why the ring has no partitions, if it has none.
func (r *Ring) CheckPartitioned() error {
	if r.NumPartitions() > 0 {
		return nil
	}
	return fmt.Errorf("%w: ring %s has the %s placement, and only a balanced ring has partitions: use a key, or create a ring with --placement balanced",
		ErrNoSuchPartition, r.name, r.settings.Placement)
}

// SpanOfPartition returns a partition's hashes.
func (r *Ring) SpanOfPartition(partition int) (Span, error) {
	if err := r.CheckPartitioned(); err != nil {
		return Span{}, err
	}
	count := r.NumPartitions()
	if partition < 0 || partition >= count {
		return Span{}, fmt.Errorf("%w: ring %s has partitions 0 to %d, and no partition %d", ErrNoSuchPartition, r.name, count-1, partition)
	}
	return PartitionSpan(partition, count), nil
}

// PartitionOf returns the partition that holds a key.
func (r *Ring) PartitionOf(key string) (int, error) {
	return Partition(r.Hash(key), r.NumPartitions()), r.CheckPartitioned()
}

// RouteOfPartition is Route for all of a partition's keys.
func (r *Ring) RouteOfPartition(partition int) (Route, error) {
	span, err := r.SpanOfPartition(partition)
	if err != nil {
		return Route{}, err
	}
	return r.RouteOfHash(span.First), nil
}

// PartitionsByNode returns for each member, in order, the partitions that reads go to it for.
func (r *Ring) PartitionsByNode() (map[string][]int, error) {
	if err := r.CheckPartitioned(); err != nil {
		return nil, err
	}
	byNode := make(map[string][]int, len(r.members))
	for i := range r.members {
		byNode[r.members[i].ID] = []int{}
	}
	count := r.NumPartitions()
	for rg := range r.All() {
		for _, id := range rg.Readers(r.phase) {
			partitions := byNode[id]
			for p := Partition(rg.First, count); p <= Partition(rg.Last, count); p++ {
				partitions = append(partitions, p)
			}
			byNode[id] = partitions
		}
	}
	return byNode, nil
}

// PartitionKey returns a key that lies in a partition, and always the same one. It
// stands for the partition wherever a key is needed, so a request for a partition is
// routed, guarded and forwarded like any other, by nodes of any release.
func (r *Ring) PartitionKey(partition int) (string, error) {
	if _, err := r.SpanOfPartition(partition); err != nil {
		return "", err
	}
	candidate, found := r.partitionKeys.find(r, partition)
	if !found {
		return "", fmt.Errorf("%w: the hash %s puts no key in partition %d of ring %s: create the ring with fewer partitions, or another hash",
			ErrNoSuchPartition, r.settings.Hash, partition, r.name)
	}
	return string(appendCandidate(nil, candidate)), nil
}

// partitionKeys tries numbered candidates in turn, and remembers the first that falls
// in each partition. So all the keys of 16,384 partitions cost about 170,000 hashes,
// once. A ring's epochs share it.
type partitionKeys struct {
	once sync.Once
	// first has each partition's candidate, or zero.
	first []atomic.Uint32

	mu    sync.Mutex
	tried uint32
}

// candidatesPerPartition leaves a chance of 1 in 10^13 to miss a partition that has keys.
const candidatesPerPartition = 30

func (k *partitionKeys) find(r *Ring, partition int) (candidate uint32, found bool) {
	count := r.NumPartitions()
	k.once.Do(func() { k.first = make([]atomic.Uint32, count) })
	candidate = k.first[partition].Load()
	if candidate != 0 {
		return candidate, true
	}
	reachable := count
	if r.settings.Hash == RedisSlot {
		reachable = min(count, RedisSlots)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	var key []byte
	for k.first[partition].Load() == 0 && int(k.tried) < candidatesPerPartition*reachable {
		k.tried++
		key = appendCandidate(key[:0], k.tried)
		k.first[Partition(r.HashBytes(key), count)].CompareAndSwap(0, k.tried)
	}
	candidate = k.first[partition].Load()
	return candidate, candidate != 0
}

// appendCandidate scatters the number over 64 bits, since the weaker hashes put similar
// keys close together. The prefix is too short to have a hash tag's contents in it.
func appendCandidate(key []byte, number uint32) []byte {
	const goldenRatio = 0x9e3779b97f4a7c15
	return strconv.AppendUint(append(key, "~p"...), uint64(number)*goldenRatio, 36)
}

// NameSpans names spans for a message: "partition 7", "partitions 3-5, 9", or by their
// hashes on a ring without partitions. It cuts a long list short.
func (r *Ring) NameSpans(spans Spans) string {
	const mostNamed = 8
	count := r.NumPartitions()
	var names []string
	for _, s := range spans[:min(len(spans), mostNamed)] {
		first, last := Partition(s.First, count), Partition(s.Last, count)
		switch {
		case count == 0:
			names = append(names, fmt.Sprintf("%d-%d", s.First, s.Last))
		case first < last:
			names = append(names, fmt.Sprintf("%d-%d", first, last))
		case len(spans) == 1:
			return "partition " + strconv.Itoa(first)
		default:
			names = append(names, strconv.Itoa(first))
		}
	}
	list := strings.Join(names, ", ")
	if len(spans) > mostNamed {
		list += " and more"
	}
	if count == 0 {
		return "hashes " + list
	}
	return "partitions " + list
}
