package main

import (
	"cmp"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"time"
)

var (
	reshardScale  = flag.Float64("reshard-scale", 1, "reshard: the `FRACTION` of the records to use")
	reshardRounds = flag.Int("reshard-rounds", 3, "reshard: how often to make each move, each time with new processes")
	reshardRate   = flag.Int("reshard-rate", 5000, "reshard: the traffic, in requests a second")
)

// shardedStore is three nodes that have all the keys, and a fourth that runs and has none.
type shardedStore interface {
	// fill stores the records, in an order that has nothing to do with their hashes.
	fill(data *dataset)
	put(key string, value []byte) error
	get(key string) ([]byte, error)
	// readMoved reads the records that have moved, as a client. Calls of visit may overlap.
	readMoved(data *dataset, visit func(key string, value []byte))
	// willMove reports whether a key is in the quarter that goes to the fourth node.
	willMove(key string) bool
	// move returns once the fourth node serves its quarter.
	move()
	// awaitDeletion returns once the three nodes no longer have that quarter.
	awaitDeletion()
	// processes returns all its servers, coordinators too.
	processes() []*server
	stop()
}

// reshard moves a quarter of a store from three nodes to a fourth.
func reshard() {
	_, err := exec.LookPath(valkeyServer)
	withValkey := err == nil
	if withValkey {
		fmt.Printf("\n%s", must(exec.Command(valkeyServer, "--version").Output()))
	} else {
		fmt.Println("\nValkey is skipped, since valkey-server is not on PATH. It takes version 9 or later.")
	}
	reshardInMemory(scaled(1_000_000), 100, withValkey)
	reshardInMemory(scaled(130_000), 4<<10, withValkey)
	reshardOnDisk(scaled(61_500), 4<<10)
}

func scaled(records int) int { return max(1, int(float64(records)**reshardScale)) }

func reshardInMemory(moving, valueSize int, withValkey bool) {
	header(fmt.Sprintf("In memory, %d of %d records of %d B move. The median of %d moves:", moving, 4*moving, valueSize, *reshardRounds),
		"", "moved", "and deleted", "processor", "requests", "failed", "p99")
	for _, rate := range []int{0, *reshardRate} {
		var ours, theirs moveResults
		for range *reshardRounds {
			ours = append(ours, measureMove(startMemoryStore(), newDataset(4*moving, valueSize), rate))
			if withValkey {
				theirs = append(theirs, measureMove(startValkey(), newDataset(4*moving, valueSize), rate))
			}
		}
		traffic := "idle"
		if rate > 0 {
			traffic = fmt.Sprintf("%d requests a second", rate)
		}
		ours.print("Ringward, " + traffic)
		if withValkey {
			theirs.print("Valkey, " + traffic)
			a, b := theirs.median(), ours.median()
			row("**Valkey / Ringward**", times(a.moved, b.moved), times(a.deleted, b.deleted), times(a.processor, b.processor), "", "", "")
		}
	}
	size := moving * (len(keyOf(0)) + valueSize)
	row("TCP alone", ms(median(3, func() time.Duration { return copyOverTCP(size, false) })), "", "", "", "", "")
	row("TCP into new memory", ms(median(3, func() time.Duration { return copyOverTCP(size, true) })), "", "", "", "", "")
}

func reshardOnDisk(moving, valueSize int) {
	size := moving * valueSize
	header(fmt.Sprintf("On disk, %d records of %d B move, which is %d MB:", moving, valueSize, size/1e6), "", "moved", "processor")
	measure := func(store shardedStore) moveResult {
		// Only the records that move are written, which saves minutes. A copy reads no others.
		data := newDataset(4*moving, valueSize)
		data.keepOnly(store.willMove)
		return measureMove(store, data, 0)
	}
	var today moveResults
	for range *reshardRounds {
		today = append(today, measure(startDiskStore(todaysPrograms())))
	}
	row("examples/kv", ms(today.median().moved), ms(today.median().processor))
	if programs, err := releasedPrograms(); err != nil {
		row("its first release is skipped: "+err.Error(), "", "")
	} else {
		released := measure(startDiskStore(programs))
		row("its first release, once", ms(released.moved), ms(released.processor))
		row("**first release / today**", times(released.moved, today.median().moved), times(released.processor, today.median().processor))
	}
	copied, synced := copyFile(size)
	row("cp", ms(copied), "")
	row("cp and sync", ms(synced), "")
}

// moveResult has the times from the request for a move.
type moveResult struct {
	moved, deleted time.Duration
	// processor is what all servers have used until the deletion, for requests too.
	processor time.Duration
	requests  requestResults
}

// measureMove fills a store, moves a quarter of it, checks each record of that, and stops the store.
func measureMove(store shardedStore, data *dataset, rate int) (result moveResult) {
	defer store.stop()
	store.fill(data)
	traffic := startTraffic(store, data, rate)
	time.Sleep(500 * time.Millisecond) // for connections to open, and the servers to finish what the writes began

	used, began := processorTime(store.processes()), time.Now()
	store.move()
	result.moved = time.Since(began)
	store.awaitDeletion()
	result.deleted = time.Since(began)
	result.processor = processorTime(store.processes()) - used

	result.requests = traffic.stop(began, began.Add(result.deleted))
	data.keepOnly(store.willMove)
	data.verifyIn(store)
	return result
}

// processorTime includes the children that have ended, since Valkey forks to migrate.
func processorTime(servers []*server) (sum time.Duration) {
	const tick = 10 * time.Millisecond
	for _, s := range servers {
		stat := s.stat()
		sum += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
	}
	return sum
}

type moveResults []moveResult

// median returns the move that took the median time until its deletion.
func (all moveResults) median() moveResult {
	byTime := func(a, b moveResult) int { return cmp.Compare(a.deleted, b.deleted) }
	return slices.SortedFunc(slices.Values(all), byTime)[len(all)/2]
}

// print takes the requests of all the moves together.
func (all moveResults) print(name string) {
	var requests requestResults
	for _, result := range all {
		requests.add(result.requests)
	}
	count, failed, p99 := "", "", ""
	if n := len(requests.latencies); n > 0 {
		slices.Sort(requests.latencies)
		count, failed, p99 = fmt.Sprint(n), fmt.Sprint(requests.failed), ms(requests.latencies[n*99/100])
	}
	m := all.median()
	row(name, ms(m.moved), ms(m.deleted), ms(m.processor), count, failed, p99)
}

// poll returns once done is true.
func poll(what string, done func() bool) {
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting until " + what)
		}
	}
}
