package ringstore

import (
	"context"
	"time"
)

const recheckEvery = time.Second

// recheckDamaged reads each damaged ring again and again, until ctx ends. The
// mirror does not watch checkpoints and chunks, so it would not see one mended.
func (s *Store) recheckDamaged(ctx context.Context) {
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

// recheck reads a ring afresh, and shows the result only if the mirror is wrong
// about its damage. Until that is known, it does not hold up the mirror.
func (s *Store) recheck(ctx context.Context, name string) error {
	read, err := s.at(0).readRing(ctx, name)
	if err != nil || !s.isNews(name, read) {
		return err
	}
	s.mirror.writing.Lock()
	defer s.mirror.writing.Unlock()
	v := s.at(0)
	read, err = v.readRing(ctx, name)
	mirrored, _ := s.mirror.at()
	if err != nil || !s.isNews(name, read) || v.revision < mirrored {
		return err
	}
	s.mirror.ahead[name] = v.revision
	s.show(map[string]reading{name: read}, mirrored)
	return nil
}

// isNews leaves a ring that has come or gone to the mirror's watch.
func (s *Store) isNews(name string, read reading) bool {
	snap, damage := s.Lookup(name)
	inMirror, inEtcd := snap != nil || damage != nil, read != reading{}
	return inMirror && inEtcd && !damage.sameAs(read.damage)
}
