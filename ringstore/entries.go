package ringstore

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// An epoch has the time that its leader's clock showed, and clocks get set back.
// So a history is a series of runs, within each of which time never falls:
//
//	epoch  1      2      3      4      5
//	time   10:00  10:05  12:00  10:10  10:15
//	run    0      0      0      4      4

// storedEntry is a line of history as it is stored.
type storedEntry struct {
	change.Entry
	// Run is the first epoch of this one's run, or zero in a ring's first run.
	Run uint64 `json:"run,omitempty"`
	// WaveEpochs counts the epochs so far, this one included, that changes took for being split into waves.
	WaveEpochs uint64 `json:"wave_epochs,omitempty"`
}

func (e storedEntry) firstOfRun() uint64 { return max(e.Run, 1) }

// Entries yields a ring's history from an epoch back, without the entries whose
// time is before since. Given a node, it may also leave out entries that do not name it.
// expect is how many the caller is likely to read.
func (s *Store) Entries(ctx context.Context, name string, from uint64, since time.Time, node string, expect int) iter.Seq2[change.Entry, error] {
	quoted, _ := json.Marshal(node) // strings always encode
	mayName := func(value []byte) bool {
		return node == "" || bytes.HasPrefix(value, []byte(chunkMark)) || bytes.Contains(value, quoted)
	}
	return func(yield func(change.Entry, error) bool) {
		r := s.newReader()
		for start := from; start > 0; {
			var endOfEarlierRun uint64
			for kv, err := range r.keys(ctx, entries(name).key(start), entries(name).end(), expect) {
				// Only decoding tells an entry's time, and so where to stop.
				if err == nil && since.IsZero() && !mayName(kv.Value) {
					continue
				}
				var stored storedEntry
				if err == nil {
					stored, err = decode[storedEntry](ctx, r, kv)
				}
				if err == nil && stored.Time.Before(since) {
					endOfEarlierRun = stored.firstOfRun() - 1 // the rest of this run is earlier still
					break
				}
				if !yield(stored.Entry, err) || err != nil {
					return
				}
			}
			start = endOfEarlierRun
		}
	}
}

// EpochAt returns the epoch that was current at a time, or zero if that was
// before any that is kept. Where several runs cover the time, it is the epoch that
// began closest before it: the others seem to last so long because a clock was
// wrong. In the example above, 10:12 gives epoch 4 and not epoch 2.
func (s *Store) EpochAt(ctx context.Context, current *ring.Ring, at time.Time) (uint64, error) {
	if !at.Before(current.Time()) {
		return current.Epoch(), nil
	}
	name, r := current.Name(), s.newReader()
	var best change.Entry
	var nextRunBegan time.Time
	for endOfRun := current.Epoch(); endOfRun > 0; {
		last, found, err := newestUpTo[storedEntry](ctx, r, entries(name), endOfRun)
		if err != nil || !found {
			return best.Epoch, err
		}
		runLastedBeyond := at.Before(last.Time) || at.Before(nextRunBegan)
		if runLastedBeyond {
			entry, err := r.searchRun(ctx, name, last, at)
			if err != nil {
				return 0, err
			}
			if entry.Time.After(best.Time) {
				best = entry
			}
		}
		first, _, err := newestUpTo[change.Entry](ctx, r, entries(name), last.firstOfRun())
		if err != nil {
			return 0, err
		}
		nextRunBegan = first.Time
		endOfRun = last.firstOfRun() - 1
	}
	return best.Epoch, nil
}

// searchRun is a binary search of the run that ends with last. It returns the
// latest entry that is not after a time, or the zero one.
func (r *reader) searchRun(ctx context.Context, name string, last storedEntry, at time.Time) (change.Entry, error) {
	var latest change.Entry
	low, high := last.firstOfRun(), last.Epoch
	for low <= high {
		middle := low + (high-low)/2
		entry, found, err := newestUpTo[change.Entry](ctx, r, entries(name), middle)
		switch {
		case err != nil:
			return change.Entry{}, err
		case !found: // it has been pruned
			low = middle + 1
		case entry.Time.After(at):
			high = entry.Epoch - 1
		default:
			latest = entry
			low = middle + 1
		}
	}
	return latest, nil
}
