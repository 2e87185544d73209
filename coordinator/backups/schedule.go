package backups

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
)

// These are in ticks, and so by default in seconds.
const (
	// quietTicks is the least time for which the rings must have been still, so that
	// a burst of changes gives one backup. Up to as much again is added at random, so
	// that coordinators that share a directory seldom all take the same backup.
	quietTicks = 2
	// maxWaitTicks ends that wait for rings that keep changing, as in a move of many waves.
	maxWaitTicks = 60
	// minPauseTicks is the least time between two backups.
	minPauseTicks = 10
	// overdueTicks is how late a backup may be before that is reported.
	overdueTicks = 600
)

// pauseFactor times a backup's duration passes before the next. So backups
// run for at most a twentieth of the time, however large the store is.
const pauseFactor = 19

// ringsState is what a backup must keep up with.
type ringsState struct {
	hasRings bool
	// digest changes with each epoch, as a change is stored or ends, and as a credential
	// is stored or revoked. A new epoch is enough to outdate a backup: each wave of a
	// change moves data.
	digest uint32
	// moving says that some ring is in a transition, whose end will outdate a backup.
	moving bool
}

func stateOf(store *ringstore.Store) (state ringsState) {
	// The rings come in no order, so their hashes are summed.
	add := func(text []byte) {
		state.hasRings = true
		state.digest += uint32(xxhash.Sum64(text))
	}
	snapshots, damages := store.List()
	for _, snap := range snapshots {
		add(fmt.Append(nil, snap.Ring.UID(), " ", snap.Ring.Epoch(), snap.LastChange, len(snap.Open)))
		state.moving = state.moving || snap.Ring.Phase() != ring.Stable
	}
	for _, damage := range damages {
		add([]byte(damage.Ring))
	}
	for _, credential := range store.Keyring().Credentials() {
		state.digest += uint32(xxhash.Sum64String(credential))
	}
	return state
}

// schedule decides when a backup is due. It does no I/O and reads no clock. The times
// that it is given are monotonic, so it takes no notice of a wall clock that jumps.
type schedule struct {
	every, tick time.Duration

	rings ringsState
	// quietAt is when the rings will have been still for long enough.
	quietAt time.Time
	// behindSince is when the newest backup was first found outdated, or zero while it is not.
	behindSince time.Time

	// newest may be partial, and whole is the newest that is not.
	newest, whole datedFile
	// listed says that the directory has been read.
	listed     bool
	pauseUntil time.Time
}

// datedFile is a backup with its time by this process's monotonic clock.
type datedFile struct {
	file
	at time.Time
}

func (d datedFile) exists() bool { return d.series != "" }

func (s *schedule) noteRings(rings ringsState, now time.Time) {
	if rings != s.rings {
		quiet := quietTicks * s.tick
		s.quietAt = now.Add(quiet + rand.N(quiet))
	}
	s.rings = rings
	s.noteWhetherBehind(now)
}

// noteFiles takes the directory's backups, newest first.
func (s *schedule) noteFiles(files []file, now time.Time) {
	var newest, whole datedFile
	if len(files) > 0 {
		newest = s.date(files[0], now)
	}
	if i := slices.IndexFunc(files, func(f file) bool { return !f.partial }); i >= 0 {
		whole = s.date(files[i], now)
	}
	if newest.exists() && newest.file != s.newest.file {
		s.behindSince = time.Time{} // rings that have changed again wait afresh
	}
	s.newest, s.whole = newest, whole
	s.listed = true
	s.noteWhetherBehind(now)
}

// date goes by the time in a file's name only where nothing better is known.
func (s *schedule) date(f file, now time.Time) datedFile {
	for _, known := range []datedFile{s.newest, s.whole} {
		if known.file == f {
			return known
		}
	}
	hasJustAppeared := s.listed && f.number >= s.newest.number
	age := now.Sub(f.taken)
	switch {
	case hasJustAppeared:
		age = 0 // whatever the clock of the coordinator that wrote it says
	case age < 0:
		age = s.every // the clock has gone back, so the age is unknown, and a backup is due
	}
	return datedFile{file: f, at: now.Add(-age)}
}

func (s *schedule) noteWhetherBehind(now time.Time) {
	// An empty store is not backed up. It may stand in for one that was lost, and its
	// backup would be the newest in the directory just when somebody looks for one to restore.
	isBehind := s.rings.hasRings
	if s.newest.exists() {
		isBehind = s.newest.digest != s.rings.digest
	}
	if !isBehind {
		s.behindSince = time.Time{}
	} else if s.behindSince.IsZero() {
		s.behindSince = now
	}
}

// dueAt returns when the next backup should begin, if one is wanted at all.
func (s *schedule) dueAt() (at time.Time, wanted bool) {
	var times []time.Time
	if s.newest.exists() {
		times = append(times, s.newest.at.Add(s.every))
	}
	if !s.behindSince.IsZero() {
		times = append(times, s.behindSince.Add(maxWaitTicks*s.tick))
		if !s.rings.moving {
			times = append(times, s.quietAt)
		}
	}
	if len(times) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(times, time.Time.Compare), true
}

func (s *schedule) isDue(now time.Time) bool {
	at, wanted := s.dueAt()
	return wanted && !now.Before(at)
}

func (s *schedule) isOverdue(now time.Time) bool {
	longAgo := now.Add(-overdueTicks * s.tick)
	return s.isDue(longAgo) && !s.isPausing(longAgo)
}

func (s *schedule) isPausing(now time.Time) bool { return now.Before(s.pauseUntil) }

// pauseAfter follows an attempt, whether or not it succeeded. The pause is never longer
// than the schedule's interval, or a disk that hung for a day would stop backups for weeks.
func (s *schedule) pauseAfter(began, ended time.Time) {
	pause := max(minPauseTicks*s.tick, pauseFactor*ended.Sub(began))
	s.pauseUntil = ended.Add(min(pause, s.every))
}
