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

const (
	keyPrefix = "user:"
	// firstKey gives all keys one length.
	firstKey = 100_000_000
)

func keyOf(record int) string { return keyPrefix + strconv.Itoa(firstKey+record) }

func recordOf(key string) int { return must(strconv.Atoi(key[len(keyPrefix):])) - firstKey }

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

// verifyIn checks that a store has these records in its fourth node's quarter, and no others.
func (d *dataset) verifyIn(store shardedStore) {
	var count atomic.Int64
	store.readMoved(d, func(key string, value []byte) {
		check(d.expect(recordOf(key), value))
		count.Add(1)
	})
	if int(count.Load()) != len(d.records) {
		panic(fmt.Sprintf("%d records have arrived, and not %d", count.Load(), len(d.records)))
	}
}

func (d *dataset) expect(record int, value []byte) error {
	if !bytes.Equal(value, d.valueOf(record)) {
		return fmt.Errorf("%s does not have the value that was last written", keyOf(record))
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
	if writes {
		d.versions[record]++
		return store.put(keyOf(record), d.valueOf(record))
	}
	value, err := store.get(keyOf(record))
	if err != nil {
		return err
	}
	return d.expect(record, value)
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
