package ringstore

import (
	"context"
	"iter"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// An epoch has the time that its leader's clock showed, and clocks get set back.
// So a history is a series of runs, within each of which time never falls.

// storedEntry is a line of history as it is stored.
type storedEntry struct {
	change.Entry
	// Run is the first epoch of this one's run, or zero in a ring's first run.
	Run uint64 `json:"run,omitempty"`
}

// Entries yields a ring's history from an epoch back, without the entries whose
// time is before since. expect is how many the caller is likely to read.
func (s *Store) Entries(ctx context.Context, name string, from uint64, since time.Time, expect int) iter.Seq2[change.Entry, error] {
	return func(yield func(change.Entry, error) bool) {
		v := s.at(0)
		for next := from; next > 0; {
			start := entries(name).key(next)
			next = 0
			for stored, err := range scan[storedEntry](ctx, v, start, entries(name).end(), expect) {
				if err == nil && stored.Time.Before(since) {
					next = max(stored.Run, 1) - 1 // the rest of this run is earlier still
					break
				}
				if !yield(stored.Entry, err) {
					return
				}
			}
		}
	}
}

// EpochAt returns the epoch that was current at a time, or zero if that was
// before any that is kept. Where several runs cover the time, it is the epoch that
// began closest before it: the others seem to last so long because a clock was wrong.
func (s *Store) EpochAt(ctx context.Context, r *ring.Ring, at time.Time) (uint64, error) {
	if !at.Before(r.Time()) {
		return r.Epoch(), nil
	}
	var best change.Entry
	var nextRunBegan time.Time
	v := s.at(0)
	for end := r.Epoch(); end > 0; {
		last, found, err := newest[storedEntry](ctx, v, entries(r.Name()), end)
		if err != nil || !found {
			return best.Epoch, err
		}
		first := max(last.Run, 1)
		if at.Before(last.Time) || at.Before(nextRunBegan) {
			entry, err := v.entryAt(ctx, r.Name(), first, last.Epoch, at)
			if err != nil {
				return 0, err
			}
			if entry.Time.After(best.Time) {
				best = entry
			}
		}
		opening, _, err := newest[change.Entry](ctx, v, entries(r.Name()), first)
		if err != nil {
			return 0, err
		}
		end, nextRunBegan = first-1, opening.Time
	}
	return best.Epoch, nil
}

// entryAt returns the last entry of one run that is not after a time, or the zero one.
func (v *view) entryAt(ctx context.Context, name string, first, last uint64, at time.Time) (latest change.Entry, err error) {
	for low, high := first, last; low <= high; {
		mid := low + (high-low)/2
		entry, found, err := newest[change.Entry](ctx, v, entries(name), mid)
		switch {
		case err != nil:
			return change.Entry{}, err
		case !found:
			low = mid + 1
		case entry.Time.After(at):
			high = entry.Epoch - 1
		default:
			latest, low = entry, mid+1
		}
	}
	return latest, nil
}
