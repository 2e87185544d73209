package main

import (
	"bytes"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// dataset knows the value that each of its records must have. A record is named by a number.
type dataset struct {
	records   []int
	valueSize int
	// versions counts the times that each record has been written again.
	versions []int32
}

func newDataset(count, valueSize int) *dataset {
	d := &dataset{records: make([]int, count), valueSize: valueSize, versions: make([]int32, count)}
	for i := range d.records {
		d.records[i] = i
	}
	return d
}

// keyOf returns keys of one length.
func keyOf(record int) string { return "user:" + strconv.Itoa(100_000_000+record) }

// noise is where values are cut from, so they do not compress.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 2<<20)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return data
})

func (d *dataset) valueOf(record int) []byte {
	start := (record*7919 + int(d.versions[record])) % (len(noise()) - d.valueSize)
	return noise()[start:][:d.valueSize]
}

func (d *dataset) keepOnly(keeps func(key string) bool) {
	d.records = slices.DeleteFunc(d.records, func(record int) bool { return !keeps(keyOf(record)) })
}

// inBatches calls f with every record's key and value.
func (d *dataset) inBatches(f func(keys []string, values [][]byte)) {
	batches := slices.Collect(slices.Chunk(d.records, max(1, (256<<10)/d.valueSize)))
	each(len(batches), 16, func(i int) {
		keys, values := make([]string, len(batches[i])), make([][]byte, len(batches[i]))
		for j, record := range batches[i] {
			keys[j], values[j] = keyOf(record), d.valueOf(record)
		}
		f(keys, values)
	})
}

// writeTo writes in an order that has nothing to do with hashes, as an application would.
func (d *dataset) writeTo(store shardedStore) {
	d.inBatches(func(keys []string, values [][]byte) { check(store.put(keys, values)) })
}

func (d *dataset) verifyIn(store shardedStore) {
	d.inBatches(func(keys []string, values [][]byte) { check(expectValues(store, keys, values)) })
}

func expectValues(store shardedStore, keys []string, values [][]byte) error {
	found, err := store.get(keys)
	if err != nil {
		return err
	}
	for i, key := range keys {
		if !bytes.Equal(found[i], values[i]) {
			return fmt.Errorf("%s does not have the value that was last written", key)
		}
	}
	return nil
}

// traffic is requests for single random keys at a fixed rate. One in four is a write.
type traffic struct {
	callers sync.WaitGroup
	// end is nil until it is known.
	end atomic.Pointer[time.Time]
	// sent has each caller's requests.
	sent [trafficCallers][]sentRequest
}

const trafficCallers = 64

type sentRequest struct {
	due time.Time
	// latency counts from when the request was due, so a stall counts for all that it holds up.
	latency time.Duration
	err     error
}

func startTraffic(store shardedStore, data *dataset, rate int) *traffic {
	t := new(traffic)
	if rate == 0 {
		return t
	}
	start, gap := time.Now(), time.Second/time.Duration(rate)
	for caller := range trafficCallers {
		t.callers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(caller)))
			for due := start.Add(time.Duration(caller) * gap); !t.endsBefore(due); due = due.Add(trafficCallers * gap) {
				time.Sleep(time.Until(due))
				// No two callers share a record, so each knows what a read must find.
				record := random.IntN(len(data.records)/trafficCallers)*trafficCallers + caller
				err := data.request(store, record, random.IntN(4) == 0)
				t.sent[caller] = append(t.sent[caller], sentRequest{due: due, latency: time.Since(due), err: err})
			}
		})
	}
	return t
}

func (t *traffic) endsBefore(due time.Time) bool {
	end := t.end.Load()
	return end != nil && end.Before(due)
}

func (d *dataset) request(store shardedStore, record int, writes bool) error {
	keys := []string{keyOf(record)}
	if !writes {
		return expectValues(store, keys, [][]byte{d.valueOf(record)})
	}
	d.versions[record]++
	return store.put(keys, [][]byte{d.valueOf(record)})
}

type requestResults struct {
	latencies []time.Duration
	failed    int
}

func (r *requestResults) add(other requestResults) {
	r.latencies = append(r.latencies, other.latencies...)
	r.failed += other.failed
}

// stop returns the latencies of the requests that were due between two times, and all failures.
func (t *traffic) stop(from, to time.Time) (results requestResults) {
	t.end.Store(&to)
	t.callers.Wait()
	for _, request := range slices.Concat(t.sent[:]...) {
		if request.err != nil {
			log.Print("a request failed: ", request.err)
			results.failed++
		}
		if !request.due.Before(from) && !request.due.After(to) {
			results.latencies = append(results.latencies, request.latency)
		}
	}
	return results
}
