package backups

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2030, 5, 20, 12, 0, 0, 0, time.UTC)

// timeline runs a schedule as a keeper does, a second at a time, on a directory that is a slice.
type timeline struct {
	schedule
	now   time.Time
	files []file
	// cost is how long a backup takes.
	cost time.Duration
}

func newTimeline(files ...file) *timeline {
	l := &timeline{schedule: schedule{every: time.Hour, tick: time.Second}, now: noon, files: files}
	l.noteFiles(files, l.now)
	return l
}

// run returns how many backups were taken. state is given the seconds that have passed.
func (l *timeline) run(duration time.Duration, state func(second uint32) ringsState) (taken int) {
	for start := l.now; l.now.Sub(start) < duration; l.now = l.now.Add(time.Second) {
		l.noteRings(state(uint32(l.now.Sub(start).Seconds())), l.now)
		if l.isDue(l.now) && !l.isPausing(l.now) {
			began := l.now
			l.now = l.now.Add(l.cost)
			l.files = append([]file{{taken: began, series: "s", number: nextNumber(l.files), digest: l.rings.digest}}, l.files...)
			l.pauseAfter(began, l.now)
			l.noteFiles(l.files, l.now)
			taken++
		}
	}
	return taken
}

func still(digest uint32) func(uint32) ringsState {
	return func(uint32) ringsState { return ringsState{hasRings: true, digest: digest} }
}

func TestWhenBackupsAreTaken(t *testing.T) {
	changing := func(second uint32) ringsState { return ringsState{hasRings: true, digest: 100 + second} }
	l := newTimeline()
	assert.Zero(t, l.run(2*time.Hour, func(uint32) ringsState { return ringsState{} }), "an empty store")
	assert.Equal(t, 1, l.run(5*time.Second, still(1)), "the first ring")
	assert.Equal(t, 3, l.run(3*time.Hour+time.Minute, still(1)), "the schedule")
	assert.Zero(t, l.run(30*time.Second, changing), "during a burst")
	assert.Equal(t, 1, l.run(time.Minute, still(2)), "after it")
	assert.Zero(t, l.run(50*time.Second, func(uint32) ringsState { return ringsState{hasRings: true, digest: 3, moving: true} }), "during a transition")
	assert.Equal(t, 1, l.run(time.Minute, still(4)), "after it")
	assert.Equal(t, 10, l.run(10*time.Minute+30*time.Second, changing), "rings that never rest")
}

func TestBackupsTakeATwentiethOfTheTime(t *testing.T) {
	l := newTimeline()
	l.cost = 30 * time.Second
	taken := l.run(time.Hour, func(second uint32) ringsState { return ringsState{hasRings: true, digest: second / 5} })
	assert.Equal(t, 6, taken)
}

func TestAgesAndClocks(t *testing.T) {
	takenAt := func(at time.Time, number uint64) file { return file{taken: at, series: "s", number: number, digest: 1} }

	l := newTimeline(takenAt(noon.Add(-40*time.Minute), 7))
	assert.Zero(t, l.run(19*time.Minute, still(1)), "a restart takes no backup by itself")
	assert.Equal(t, 1, l.run(2*time.Minute, still(1)), "and keeps the schedule")

	l = newTimeline(takenAt(noon.AddDate(1, 0, 0), 7))
	require.Equal(t, 1, l.run(30*time.Minute, still(1)), "a backup from the future must not put the next one off")
	assert.EqualValues(t, 8, l.newest.number)

	l.files = append([]file{takenAt(noon.Add(-5*time.Hour), 9)}, l.files...)
	l.noteFiles(l.files, l.now)
	assert.Zero(t, l.run(59*time.Minute, still(1)), "a coordinator with a slow clock has just taken one")

	assert.False(t, l.isOverdue(l.now.Add(10*time.Minute)))
	assert.True(t, l.isOverdue(l.now.Add(12*time.Minute)))
}
