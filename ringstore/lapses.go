package ringstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ringward/ringward/transition"
)

const (
	// leasesPerTxn keeps a transaction within etcd's 128 compares.
	leasesPerTxn = 50
	// leaseRetryPause is how soon what has failed is tried again.
	leaseRetryPause = time.Second
)

// maintainLeases ends each lapsed lease when its time has come, until ctx ends.
// Every coordinator does so, each by its own clock, and the first one wins: no
// lease waits for an election, or for a leader that is busy placing ranges.
func (s *Store) maintainLeases(ctx context.Context) {
	for {
		wake := time.Now().Add(leaseRetryPause)
		for snap := range s.Snapshots() {
			due, nextEnd := s.dueLeases(snap)
			if !nextEnd.IsZero() && nextEnd.Before(wake) {
				wake = nextEnd
			}
			if s.Err() != nil {
				continue
			}
			err := errors.Join(s.endLeases(ctx, snap, due), s.addGrantKeys(ctx, snap))
			if err != nil && ctx.Err() == nil {
				s.log.Debug("leases will be looked at again", "ring", snap.Ring.Name(), "after", err)
			}
		}
		select {
		case <-s.leasesChanged:
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
			return
		}
	}
}

// noteLeasesChanged wakes maintainLeases. The mirror must already show the change.
func (s *Store) noteLeasesChanged() {
	select {
	case s.leasesChanged <- struct{}{}:
	default:
	}
}

// dueLeases returns the nodes whose lapsed leases are due to end, and when the
// first of the other lapsed leases will be, or the zero time if there is none.
func (s *Store) dueLeases(snap *Snapshot) (due []string, nextEnd time.Time) {
	for node, l := range snap.Leases {
		if !l.Lapsed {
			continue
		}
		end := s.lapse(snap.leaseKeys[node]).End(l)
		if !time.Now().Before(end) {
			due = append(due, node)
		} else if nextEnd.IsZero() || end.Before(nextEnd) {
			nextEnd = end
		}
	}
	return due, nextEnd
}

// lapse returns what this coordinator knows of a lapsed lease. Its own last
// renewal is the lease's last only if no other coordinator can have answered one.
func (s *Store) lapse(keys leaseKeys) transition.Lapse {
	lapse := transition.Lapse{Noticed: keys.lapseNoticed}
	if s.onlyWriter && keys.renewed != nil {
		lapse.Renewed = keys.renewed.time()
	}
	return lapse
}

// endLeases ends lapsed leases, but none that was reinstated since the snapshot.
func (s *Store) endLeases(ctx context.Context, snap *Snapshot, nodes []string) error {
	for batch := range slices.Chunk(nodes, leasesPerTxn) {
		t := s.begin(snap.Ring.Name())
		for _, node := range batch {
			t.sameLease(node, snap.leaseKeys[node]).deleteLease(node)
		}
		if err := t.applyDeletes(ctx); err != nil {
			return err
		}
	}
	return nil
}

// addGrantKeys completes the leases that the first version of Ringward granted,
// which have only a lease key.
func (s *Store) addGrantKeys(ctx context.Context, snap *Snapshot) error {
	var nodes []string
	for node, l := range snap.Leases {
		if snap.leaseKeys[node].grantedID != l.ID {
			nodes = append(nodes, node)
		}
	}
	for batch := range slices.Chunk(nodes, leasesPerTxn) {
		t := s.begin(snap.Ring.Name())
		for _, node := range batch {
			t.sameLease(node, snap.leaseKeys[node]).putGrant(node, snap.Leases[node])
		}
		if err := t.apply(ctx); err != nil {
			return err
		}
	}
	return nil
}
