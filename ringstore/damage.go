package ringstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringward/ringward/internal/refusal"
)

const recheckEvery = time.Second

// Damage stands in the mirror for a ring whose keys cannot be read. It is the
// error that the ring's calls get. Its kind is Unavailable and not NotFound, so
// that clients and nodes keep the ring that they have, and ask again.
type Damage struct {
	Ring  string
	cause error
	// revision is the one at which the keys were read.
	revision int64
}

func (d *Damage) Error() string {
	return fmt.Sprintf("ring %s is damaged and has stopped: %v. Mend that in etcd, restore a backup, or delete the ring with 'ringward ring delete %[1]s --force'", d.Ring, d.cause)
}

func (d *Damage) Unwrap() error { return refusal.Unavailable }

// sameAs reports whether both are nil, or both have one cause.
func (d *Damage) sameAs(other *Damage) bool {
	if d == nil || other == nil {
		return d == other
	}
	return d.cause.Error() == other.cause.Error()
}

// isEtcdFailure tells a read that failed from one that gave something damaged.
func isEtcdFailure(err error) bool {
	return errors.Is(err, refusal.Unavailable) || errors.Is(err, refusal.Full)
}

// recheckDamagedRings reads each damaged ring again and again, until ctx ends. The
// mirror does not watch checkpoints and chunks, so it would not see one mended.
func (s *Store) recheckDamagedRings(ctx context.Context) {
	for range every(ctx, recheckEvery) {
		if s.Err() != nil {
			continue
		}
		_, damaged := s.List()
		for _, damage := range damaged {
			_ = s.recheck(ctx, damage.Ring) // the probe reports an outage
		}
	}
}

// recheck reads a ring from scratch, and publishes it if its damage has changed.
func (s *Store) recheck(ctx context.Context, name string) error {
	// Usually nothing has, so the first read does not hold up the mirror.
	result, err := s.newReader().readRing(ctx, name)
	if err != nil || !s.damageChanged(name, result) {
		return err
	}

	s.mirror.updating.Lock()
	defer s.mirror.updating.Unlock()
	if s.mirror.hasBacklog(name) {
		return nil // it is about to be read anyway
	}
	r := s.newReader()
	result, err = r.readRing(ctx, name)
	if err != nil || !s.damageChanged(name, result) {
		return err
	}
	mirrored := s.mirror.currentRevision()
	if r.revision < mirrored {
		return nil // etcd was set back, and the probe will have the mirror reloaded
	}
	s.mirror.readAhead[name] = r.revision
	s.publish(map[string]ringResult{name: result}, mirrored)
	return nil
}

// damageChanged is false for a ring that has come or gone, which is left to the mirror's watch.
func (s *Store) damageChanged(name string, stored ringResult) bool {
	snap, damage := s.Lookup(name)
	mirrored := ringResult{snap: snap, damage: damage}
	return mirrored.exists() && stored.exists() && !damage.sameAs(stored.damage)
}
