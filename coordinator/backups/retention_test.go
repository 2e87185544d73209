package backups

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shelf applies retention after each backup of one byte.
type shelf struct {
	retention
	files []file
	now   time.Time
}

func (s *shelf) add(count int, apart time.Duration, partial bool) {
	for range count {
		s.now = s.now.Add(apart)
		s.files = slices.Insert(s.files, 0, file{taken: s.now, number: nextNumber(s.files), partial: partial, size: 1})
		outdated, crowdedOut := s.choose(s.files)
		s.files = slices.DeleteFunc(s.files, func(f file) bool { return slices.Contains(outdated, f) || slices.Contains(crowdedOut, f) })
	}
}

func (s *shelf) upTo(number uint64) (older []file) {
	return slices.DeleteFunc(slices.Clone(s.files), func(f file) bool { return f.number > number })
}

func afterAMonth(space int64) *shelf {
	s := &shelf{retention: retention{days: DefaultDays, space: space}, now: noon}
	s.add(30*24, time.Hour, false)
	return s
}

func TestRetentionKeepsADayOfHoursAndTwoWeeksOfDays(t *testing.T) {
	s := afterAMonth(DefaultSpace)
	assert.Len(t, s.files, 24+13)
	assert.Equal(t, 13*24*time.Hour+12*time.Hour, s.now.Sub(s.files[len(s.files)-1].taken))
}

func TestABurstFlushesNoOlderBackup(t *testing.T) {
	s := afterAMonth(DefaultSpace)
	before := slices.Clone(s.files)
	s.add(300, 10*time.Second, false)
	assert.Equal(t, before, s.upTo(before[0].number))
	assert.Len(t, s.files, len(before)+keepNewest)
}

func TestWithoutSpaceTheNewestAndAnOlderOneStay(t *testing.T) {
	for _, space := range []int64{-diskReserve, 0, 2, 5} {
		s := afterAMonth(space)
		last := s.files[0].number
		s.add(300, 10*time.Second, false)
		require.Len(t, s.files, int(max(space, alwaysKept)))
		assert.Equal(t, last+300, s.files[0].number)
		assert.NotEmpty(t, s.upTo(last), "one from before the burst")
	}
}

func TestAClockThatJumpsCostsOneDayAndNeverTheNewest(t *testing.T) {
	for _, jump := range []time.Duration{10 * 365 * 24 * time.Hour, -10 * 365 * 24 * time.Hour} {
		s := afterAMonth(DefaultSpace)
		before := slices.Clone(s.files)
		s.add(1, jump, false)
		assert.Equal(t, before[0].number+1, s.files[0].number)
		assert.Len(t, s.upTo(before[0].number), len(before)-2, "all but the oldest hour and the oldest day")
	}
}

func TestPartialBackupsDisplaceNoWholeOne(t *testing.T) {
	s := afterAMonth(DefaultSpace)
	before := slices.Clone(s.files)
	s.add(30*24, time.Hour, true)
	assert.Equal(t, before, s.files[1:])
}

func TestBackupsTakeAtMostHalfOfADisk(t *testing.T) {
	assert.EqualValues(t, DefaultSpace, spaceFor(DefaultSpace, 0, 1<<64-1))
	assert.EqualValues(t, 200<<20, spaceFor(DefaultSpace, 300<<20, diskReserve+100<<20))
}
