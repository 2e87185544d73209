package restore

import (
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Reversion is what a restore takes back of a timed ring. Other rings are held
// until their nodes vouch for them, but a timed one sends keys to old members at once.
type Reversion struct {
	// Displaced is the ring that the store has before the restore.
	Displaced *ring.Ring
	// Phrases say what changes, member by member.
	Phrases []string
	// CanBeUndone says that the same restore takes Displaced as a ring file, and then reverts nothing.
	CanBeUndone bool
}

// Reversions compares the timed rings that a store has with the sources that are to replace them.
func Reversions(present []*ring.Ring, sources []Source, now time.Time) (reversions []Reversion) {
	byName := map[string]*Source{}
	for i := range sources {
		byName[sources[i].saved.Ring.Name()] = &sources[i]
	}
	for _, r := range present {
		if r.Settings().Leased() {
			continue
		}
		reversion := Reversion{Displaced: r, CanBeUndone: true}
		source := byName[r.Name()]
		switch {
		case source == nil:
			reversion.Phrases = []string{"it is deleted, since the backup lacks it"}
		case source.saved.Ring.UID() != r.UID():
			reversion.CanBeUndone = false
			reversion.Phrases = append([]string{"an earlier ring of that name takes its place"}, source.reverted(r, now)...)
		case r.Epoch() > source.newest().Epoch() && !source.isOwnRestore(r):
			reversion.Phrases = source.reverted(r, now)
		}
		if len(reversion.Phrases) > 0 {
			reversions = append(reversions, reversion)
		}
	}
	return reversions
}

// reverted compares the two rings as a restore would leave each. So a transition
// that any restore would undo does not count.
func (s *Source) reverted(present *ring.Ring, now time.Time) []string {
	displaced := fileOnly(present)
	return change.Reverted(displaced.settledRing(now), s.settledRing(now))
}

// settledRing falls back on the ring as it is, and leaves any error for Restore to report.
func (s *Source) settledRing(now time.Time) *ring.Ring {
	step, err := s.settle(now)
	if err != nil {
		return s.newest()
	}
	return step.Ring
}

// isOwnRestore reports whether a timed ring is only what restoring this backup gave.
// Its epoch is high, but it knows of nothing that happened after the backup.
func (s *Source) isOwnRestore(r *ring.Ring) bool {
	if !s.inBackup || r.Settings().Leased() || !r.IsFreshFromRestore() {
		return false
	}
	backupAlone := Source{saved: s.saved, inBackup: true}
	return len(change.Reverted(r, backupAlone.settledRing(r.Time()))) == 0
}
