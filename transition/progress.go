package transition

import (
	"math"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// WithProgress returns a copy of the statuses of open changes, with how far each has
// come and whether it is held up. That depends on the time, so it is not kept with them.
func (s *State) WithProgress(statuses []change.Status, now time.Time) []change.Status {
	statuses = slices.Clone(statuses)
	wave := s.runningWave(now)
	for i := range statuses {
		status := &statuses[i]
		begun := s.BegunOf(status.ID)
		switch {
		case s.Runs(status.ID) && begun == nil: // an earlier release began the transition
			status.Progress = s.progressOf(&Begun{Since: s.Active.Since, Planned: s.Active.Moved}, wave, now)
		case s.Runs(status.ID):
			status.Progress = s.progressOf(begun, wave, now)
		case begun != nil:
			status.Progress = s.progressOf(begun, waveProgress{waits: len(status.WaitingOn) > 0}, now)
		}
		if status.Progress != nil {
			status.Progress.Text = status.Progress.InWords()
		}
		status.HeldUp = s.heldUp(status, now)
	}
	return statuses
}

// waveProgress is what is known of the running wave. Between waves, only waits is set.
type waveProgress struct {
	// moves is the fraction of all replicas that the wave copies.
	moves float64
	// done is the part of the wave that is done, if doneIsKnown.
	done        float64
	doneIsKnown bool
	// bytes were copied in the time copying.
	bytes   uint64
	copying time.Duration
	// advanced is when it last came closer to its end, or zero.
	advanced time.Time
	// entered is when its present phase began.
	entered time.Time
	// waits says that something keeps the next wave from starting.
	waits bool
}

func (s *State) runningWave(now time.Time) waveProgress {
	t := s.Active
	if t == nil {
		return waveProgress{}
	}
	wave := waveProgress{moves: t.Moved, doneIsKnown: true, entered: t.Since}
	switch {
	case !s.rules().phasesAwaitNodes:
		wave.advanced = now
		wave.done = s.overlapsPassed(now) / 2
	case s.Ring.Phase() == ring.Cutover:
		wave.done = 1
		wave.bytes, wave.copying = t.Bytes, time.Duration(t.Took.Transfer)
		wave.advanced = t.Since
	default:
		s.addReports(&wave)
	}
	return wave
}

// overlapsPassed returns how many of a timed wave's two overlaps are over, with fractions.
func (s *State) overlapsPassed(now time.Time) float64 {
	passed := 1.0
	if s.overlap() > 0 {
		passed = min(max(now.Sub(s.Active.Since).Seconds()/s.overlap().Seconds(), 0), 1)
	}
	switch s.Ring.Phase() {
	case ring.Transfer:
		return passed
	case ring.Cutover:
		return 1 + passed
	}
	return 0
}

// addReports adds up what the nodes say of announce or transfer.
func (s *State) addReports(wave *waveProgress) {
	var counted, total float64
	inTransfer := s.Ring.Phase() == ring.Transfer
	for _, l := range s.Leases {
		report := l.Report
		advanced := time.UnixMilli(report.Advanced)
		if advanced.After(s.Active.Since) {
			wave.advanced = later(wave.advanced, advanced)
		}
		if inTransfer && report.Ack >= s.Active.Entered && report.Total > 0 {
			counted += float64(min(report.Progress, report.Total))
			total += float64(report.Total)
		}
	}
	if !inTransfer {
		return
	}
	wave.bytes = s.bytesCopied()
	if !wave.advanced.IsZero() {
		wave.copying = wave.advanced.Sub(s.Active.Since)
	}
	wave.doneIsKnown = total > 0
	if wave.doneIsKnown {
		wave.done = counted / total
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (s *State) progressOf(b *Begun, wave waveProgress, now time.Time) *change.Progress {
	expected := wave.moves * b.bytesPerReplica(waveProgress{})
	if !wave.doneIsKnown && expected > 0 {
		wave.done = min(float64(wave.bytes)/expected, 1)
	}
	p := &change.Progress{Bytes: b.Bytes + wave.bytes}
	moved := b.Finished + wave.moves*wave.done
	if b.Planned > 0 {
		const mostWhileOpen = 0.999
		p.Done = min(moved/b.Planned, mostWhileOpen)
	}

	idle := now.Sub(b.lastProgress(wave))
	if idle > s.longestBetweenReports() {
		p.Idle = ring.Duration(idle.Truncate(time.Second))
	}
	if p.Idle != 0 || wave.waits {
		return p
	}
	p.Rate = uint64(b.rate(wave))
	var left float64 // in seconds
	switch {
	case !s.rules().phasesAwaitNodes && wave.moves > 0:
		left = 2 * s.overlap().Seconds() * (1 - wave.done + wavesAfter(b, wave))
	case p.Rate > 0 && moved > 0:
		left = (b.Planned - moved) * b.bytesPerReplica(wave) / float64(p.Rate)
		left += b.timeBetweenCopies() * wavesAfter(b, wave)
	case b.Finished > 0 && b.TakingBack == nil: // the nodes do not count bytes
		left = (b.Planned - moved) / b.Finished * b.took().Seconds()
	}
	const longest = 10 * 365 * 24 * time.Hour
	p.Left = ring.Duration(time.Duration(math.Ceil(min(max(left, 0), longest.Seconds()))) * time.Second)
	return p
}

// lastProgress returns when a change last came closer to its end. To enter a phase counts,
// as after a long pause, unless waves have been lost: trying one again gains nothing.
func (b *Begun) lastProgress(wave waveProgress) time.Time {
	last := later(later(b.Since, b.WaveEnded), wave.advanced)
	if b.Lost > 0 || b.Stalls > 0 || b.Blocks > 0 {
		return last
	}
	return later(last, wave.entered)
}

// wavesAfter returns how many waves of the running one's size are still to come.
func wavesAfter(b *Begun, wave waveProgress) float64 {
	if wave.moves == 0 {
		return 0
	}
	// Waves differ a little in size, since they move whole partitions.
	const slack = 0.05
	return max(math.Ceil((b.Planned-b.Finished)/wave.moves-1-slack), 0)
}

// longestBetweenReports is how long a node that works may say nothing of it. Some
// report only when they renew their lease.
func (s *State) longestBetweenReports() time.Duration {
	if !s.rules().nodesHoldLeases {
		return 5 * time.Second
	}
	return max(5*time.Second, time.Duration(s.Ring.Settings().LeaseTTL)/2)
}

// bytesPerReplica returns what copying all replicas would take, going by the finished
// waves and a part of one, or zero.
func (b *Begun) bytesPerReplica(wave waveProgress) float64 {
	moved := b.Finished + wave.moves*wave.done
	if b.TakingBack != nil {
		moved += b.Planned // the way there
	}
	if moved == 0 {
		return 0
	}
	return float64(b.Bytes+wave.bytes) / moved
}

// rate is that of the running wave once it says something, so that a new copy_rate shows soon.
func (b *Begun) rate(wave waveProgress) float64 {
	took := time.Duration(b.Took.Transfer)
	switch {
	case wave.bytes > 0 && wave.copying >= trialTime/2:
		return float64(wave.bytes) / wave.copying.Seconds()
	case took > 0:
		return float64(b.Bytes) / took.Seconds()
	}
	return 0
}

// timeBetweenCopies returns the seconds that a wave has spent outside transfer, on average.
func (b *Begun) timeBetweenCopies() float64 {
	return time.Duration(b.Took.Announce+b.Took.Cutover).Seconds() / float64(max(b.Waves, 1))
}

func (b *Begun) took() time.Duration {
	return time.Duration(b.Took.Announce + b.Took.Transfer + b.Took.Cutover)
}
