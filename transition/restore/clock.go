package restore

import (
	"fmt"
	"time"
)

// clockTolerance is how far the clocks of two machines may differ unremarked.
const clockTolerance = time.Minute

// CheckClock refuses a clock by which a past event is yet to come. The epochs
// taken from such a clock might be ones that clients have already seen.
func CheckClock(event string, at, now time.Time) error {
	if at.Sub(now) > clockTolerance {
		return fmt.Errorf("%s at %s, which by this machine's clock is yet to come: set the clock, since the new epochs are taken from it",
			event, at.UTC().Format(time.RFC3339))
	}
	return nil
}

// firstNumber returns the lowest epoch and change id that the ring may go on from.
//
// Nobody knows which numbers were handed out after the backup, but a ring uses
// fewer than one a millisecond. The Unix time in milliseconds is thus above them
// all, unless an earlier restore under a fast clock has put the ring ahead of
// that. Such a ring keeps its lead: it goes on from its highest known number
// plus the milliseconds since the backup.
func (s *Source) firstNumber(c Conditions) uint64 {
	clock := uint64(c.Now.UnixMilli())
	var highest uint64
	if s.inBackup {
		highest = max(s.saved.Ring.Epoch(), s.saved.LastChange)
	}
	// A file's epoch may date from after the backup. Unless it is ahead of the
	// clock, adding the time since the backup would give the ring a lead that it never had.
	if ofFiles := max(s.ownRestore, s.fileEpoch()); ofFiles >= clock {
		highest = max(highest, ofFiles)
	}
	sinceBackup := uint64(max(c.Now.Sub(c.Taken).Milliseconds(), 0))
	return max(clock, highest+sinceBackup, c.Highest+1)
}

func (s *Source) fileEpoch() uint64 {
	if s.file == nil {
		return 0
	}
	return s.file.Epoch()
}
