package restore

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
)

// Saved is a ring as a backup has it.
type Saved struct {
	transition.State
	LastChange uint64
	// LongestLease may be above lease_ttl, since a lease keeps the ttl of its grant.
	LongestLease ring.Duration
}

// Source is what one ring is restored from: the backup, a ring file, or both.
type Source struct {
	// saved is the ring as the backup has it. If the backup lacks the ring, it
	// is the ring file's, with no changes and no former members.
	saved    Saved
	inBackup bool
	// file is the newest ring file, or nil if none adds to the backup.
	file *ring.Ring
	// ownRestore is the highest epoch of the files that hold only what restoring the backup gave.
	ownRestore uint64
}

// Sources returns a source for each ring of a backup, and then one for each
// ring that is known only from ring files. Of several files of one ring, the
// newest counts. It refuses a file that cannot belong with the backup.
func Sources(backup []Saved, files []*ring.Ring) ([]Source, error) {
	var sources []Source
	for _, saved := range backup {
		sources = append(sources, Source{saved: saved, inBackup: true})
	}
	for _, file := range files {
		i := slices.IndexFunc(sources, func(s Source) bool { return s.saved.Ring.Name() == file.Name() })
		if i < 0 {
			sources = append(sources, fileOnly(file))
			continue
		}
		if err := sources[i].addFile(file); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

func fileOnly(file *ring.Ring) Source {
	return Source{saved: Saved{State: *transition.NewState(file)}, file: file}
}

// addFile takes a ring file in, if it is newer than all that the source has.
func (s *Source) addFile(file *ring.Ring) error {
	saved := s.saved.Ring
	if file.UID() != saved.UID() {
		return fmt.Errorf("a ring file has ring %s with uid %s, and the backup or another file has it with uid %s: "+
			"the file is from another fleet, or the ring was deleted and made again", file.Name(), file.UID(), saved.UID())
	}
	if !s.inBackup {
		if knownEpoch(file) > knownEpoch(s.file) {
			*s = fileOnly(file)
		}
		return nil
	}
	if knownEpoch(file) < knownEpoch(saved) {
		return fmt.Errorf("a ring file has ring %s as of epoch %d, which is older than the backup's %d: leave it out",
			file.Name(), knownEpoch(file), knownEpoch(saved))
	}
	if isRestoreOf(file, saved) {
		return fmt.Errorf("a ring file has ring %s as an earlier restore of this backup left it: "+
			"use the file beside it whose name ends in .before-restore", file.Name())
	}
	if s.isOwnRestore(file) {
		s.ownRestore = max(s.ownRestore, file.Epoch())
		return nil
	}
	newestFile := s.file == nil || knownEpoch(file) > knownEpoch(s.file)
	if newestFile && isNewer(file, saved) {
		s.file = file
	}
	return nil
}

// knownEpoch returns the last epoch whose moves a ring is sure to have. A ring
// that is held after a restore has a new, high epoch, but knows only the moves
// up to the epoch that it was restored from.
func knownEpoch(r *ring.Ring) uint64 {
	if r.Held() != 0 {
		return r.Held()
	}
	return r.Epoch()
}

// isRestoreOf reports whether a file holds only what restoring the saved ring
// gave. Its client has overwritten the file that knew of later moves.
func isRestoreOf(file, saved *ring.Ring) bool {
	return file.Held() != 0 && saved.Held() == 0 && knownEpoch(file) == knownEpoch(saved)
}

// isNewer reports whether a file says anything that the saved ring does not.
// Epochs alone do not tell: a backup of a held ring has a higher epoch than
// files that know of later moves.
func isNewer(file, saved *ring.Ring) bool {
	return knownEpoch(file) > knownEpoch(saved) || file.Epoch() > saved.Epoch()
}

// newest returns the ring that the restore goes by.
func (s *Source) newest() *ring.Ring {
	if s.file != nil {
		return s.file
	}
	return s.saved.Ring
}
