package transition

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
)

// Nobody knows how much a range holds until it is copied. So a change is first tried in
// one wave, which costs a small one nothing. If data is still flowing after trialTime, that
// wave is undone, and a small one measures how fast each node copies. The ring remembers
// this, and its next change starts with the small wave.
const (
	trialTime = 500 * time.Millisecond
	// Undoing a trial wastes at most one in mostWasted of the bytes that a node expects.
	mostWasted = 16
	// A wave lasts waveTime, or one in mostWaves of the whole change if that is longer.
	waveTime  = 5 * time.Second
	mostWaves = 64
	// lastWaveStretch lets a wave be that much longer if no other has to follow.
	lastWaveStretch = 1.25
)

// wave is the part of a proposal that the next transition carries out.
type wave struct {
	ranges []ring.Range
	// more says that it leaves something for later waves, and trial that it is undone if it takes long.
	more, trial bool
}

// nextWave picks from the ranges that have to move. It has none if all involve a node that is left out.
func (p *proposal) nextWave(moving []ring.Range) wave {
	s := p.from
	free := s.withoutLeftOut(moving, s.LeftOut)
	if len(free) == 0 && s.isFailover(&p.changes[0].Batch) && !s.anotherHeirCanJoin() {
		// Its ranges are without their owner, so an heir that is blocked makes no write fail.
		free = s.withoutLeftOut(moving, filter(s.LeftOut, func(out LeftOut) bool { return !out.HoldsUpWrites }))
	}
	someStay := len(free) < len(moving) || p.followed != nil && p.target.Constrained
	switch {
	case p.needsOneWave() && someStay:
		return wave{}
	case p.needsOneWave() || s.inOneWave || s.isFailover(&p.changes[0].Batch):
		return wave{ranges: free, more: someStay}
	}

	parts, trial := p.partsToCopy(free)
	w := wave{ranges: free, more: someStay, trial: trial}
	if !trial && s.rules().phasesAwaitNodes || s.Pace().MaxMoving != 0 {
		w.ranges = p.pick(free, parts)
		w.more = someStay || hashesIn(w.ranges) != hashesIn(free) || len(w.ranges) < len(free)
	}
	return w
}

// needsOneWave reports whether the ring could not stand half way through the changes.
func (p *proposal) needsOneWave() bool {
	s := p.from
	// A member either has all the ranges that name it, or none, so a new disk gets them together.
	rebuilds := slices.Contains(slices.Collect(maps.Values(p.rebuilt)), true)
	// No config of nginx or twemproxy says that some of a server's keys have moved.
	return s.Ring.Settings().Adopted() || rebuilds || p.skipsOverlap()
}

// hashesIn counts the hashes of some ranges, modulo 2^64.
func hashesIn(ranges []ring.Range) (count uint64) {
	for _, rg := range ranges {
		count += rg.Last - rg.First + 1
	}
	return count
}

// copiersOf returns the nodes that copy a moving range, where no node is rebuilt.
func copiersOf(rg ring.Range) []string {
	if len(rg.Next) != len(rg.Owners) {
		return rg.Next
	}
	return filter(rg.Next, func(id string) bool { return !slices.Contains(rg.Owners, id) })
}

// spaceToCopy returns, for each node, the fraction of the hash space that it copies.
func spaceToCopy(ranges []ring.Range) map[string]float64 {
	space := map[string]float64{}
	for _, rg := range ranges {
		for _, id := range copiersOf(rg) {
			space[id] += rg.Fraction()
		}
	}
	return space
}

// partsToCopy returns, for each node, the part of what it has left that it copies in this
// wave. They give each node the same time. A node that is not listed copies all.
func (p *proposal) partsToCopy(ranges []ring.Range) (parts map[string]float64, trial bool) {
	s := p.from
	if !s.rules().phasesAwaitNodes {
		return nil, false
	}
	var speeds map[string]float64
	if t := p.storedTarget(); t != nil {
		speeds = t.Speeds
	}
	if len(speeds) == 0 && !s.CopiesTakeLong && s.Pace().CopyRate == 0 {
		return nil, true
	}

	space := spaceToCopy(ranges)
	secondsLeft := 0.0
	for id, speed := range speeds {
		secondsLeft = max(secondsLeft, space[id]/speed)
	}
	seconds := max(waveTime.Seconds(), secondsLeft/p.partLeft()/mostWaves)
	if secondsLeft <= seconds*lastWaveStretch {
		seconds *= 2 * lastWaveStretch
	}
	parts = map[string]float64{}
	for id := range space {
		parts[id] = 1.0 / mostWaves
		if speeds[id] > 0 {
			parts[id] = min(1, seconds*speeds[id]/space[id])
		}
	}
	return parts, false
}

// partLeft returns how much of the whole change the proposal is.
func (p *proposal) partLeft() float64 {
	begun, left := p.from.BegunOf(p.changes[0].ID), p.moved()
	if begun == nil || left == 0 {
		return 1
	}
	return left / (left + begun.Finished)
}

// stream is the ranges that one node copies from one first owner. A wave takes the same
// part of each of a node's streams, so that it has as many sources as one transition would.
type stream struct {
	copier string
	ranges []ring.Range
	space  float64
}

// streamsOf puts each range into a stream of its slowest copier.
func streamsOf(ranges []ring.Range, partOf func(id string) float64) (streams []*stream) {
	byNodes := map[[2]string]*stream{}
	for _, rg := range ranges {
		copier := ""
		if copiers := copiersOf(rg); len(copiers) > 0 {
			copier = slices.MinFunc(copiers, func(a, b string) int { return cmp.Compare(partOf(a), partOf(b)) })
		}
		nodes := [2]string{copier, rg.Owners[0]}
		st := byNodes[nodes]
		if st == nil {
			st = &stream{copier: copier}
			byNodes[nodes] = st
			streams = append(streams, st)
		}
		st.ranges = append(st.ranges, rg)
		st.space += rg.Fraction()
	}
	return streams
}

// pick takes each node's part of some ranges, within max_moving, and at least one partition.
func (p *proposal) pick(ranges []ring.Range, parts map[string]float64) []ring.Range {
	s := p.from
	// A range whose owners are all down has nothing to copy, and is unserved until it has moved.
	isServed := func(rg ring.Range) bool { return slices.ContainsFunc(rg.Owners, s.isUp) }
	picked := filter(ranges, func(rg ring.Range) bool { return !isServed(rg) })

	slowest := slices.Min(append(slices.Collect(maps.Values(parts)), 1))
	partOf := func(id string) float64 { return cmp.Or(parts[id], slowest) }
	streams := streamsOf(filter(ranges, isServed), partOf)
	total := 0.0
	for _, st := range streams {
		total += partOf(st.copier) * st.space
	}
	room := cmp.Or(s.Pace().MaxMoving, 1) * (1 + roundingError)
	scale := min(1, room/total)

	// owed carries what rounding to partitions adds from one of a node's streams to the next.
	owed := map[string]float64{}
	for _, st := range streams {
		part := scale * partOf(st.copier)
		if part == 1 && scale == 1 && total <= room && st.space <= room {
			picked = append(picked, st.ranges...)
			room -= st.space
			continue
		}
		owed[st.copier] += part * st.space
		for _, rg := range st.ranges {
			if owed[st.copier] <= 0 {
				break
			}
			head, fits := s.headOf(rg.Span, owed[st.copier], room)
			if !fits && len(picked) > 0 {
				break
			}
			rg.Span = head
			picked = append(picked, rg)
			owed[st.copier] -= head.Fraction() * (1 + roundingError)
			room -= head.Fraction()
		}
	}
	slices.SortFunc(picked, func(a, b ring.Range) int { return cmp.Compare(a.First, b.First) })
	return picked
}

// roundingError keeps sums of fractions from leaving a few hashes for a wave of their own.
const roundingError = 1e-9

// headOf returns the start of a span that is about as large as wanted, and no larger than
// room. If not even one partition fits, it returns that and false.
func (s *State) headOf(span ring.Span, wanted, room float64) (head ring.Span, fits bool) {
	settings := s.Ring.Settings()
	if settings.Placement != ring.Balanced {
		size := min(wanted, room)
		if size*(1+roundingError) < span.Fraction() {
			span.Last = min(span.Last, span.First+uint64(math.Ldexp(max(size, 0), 64)))
		}
		return span, room > 2*roundingError*wanted
	}
	partitions := float64(settings.Partitions)
	count := int(min(math.Ceil(wanted*partitions*(1-2*roundingError)), math.Floor(room*partitions)))
	last := min(ring.Partition(span.First, settings.Partitions)+max(count, 1), settings.Partitions) - 1
	span.Last = min(span.Last, ring.PartitionSpan(last, settings.Partitions).Last)
	return span, count > 0
}

// endTrial undoes a wave that was tried whole and turns out to be long, or returns nil.
func (m *Machine) endTrial(s *State, b *barrier) (*Step, error) {
	if !s.Active.Trial || s.Ring.Phase() != ring.Transfer {
		return nil, nil
	}
	// A little data that came once may be all there is, with a node that is slow to say so.
	const muchData = 256 << 10
	isCopying := func(id string) bool {
		return m.progress.rises[id] > 1 || m.progress.highestCounts[id] >= muchData
	}
	if !slices.ContainsFunc(b.nodes(), isCopying) || !m.reached(m.phaseStart(s).Add(trialTime)) {
		return nil, nil
	}
	if s.trialIsWellUnderWay(b, filter(b.nodes(), isCopying)) {
		return nil, nil
	}
	step, err := s.abort(nil, "there is much to copy, so it goes on in waves", m.clock.Now)
	if err != nil {
		return nil, err
	}
	step.Head.CopiesTakeLong = true
	step.Entry.Unfinished = true
	return step, nil
}

// trialIsWellUnderWay reports whether the nodes say that they have come too far to start
// again. The trial is then not much longer than any wave.
func (s *State) trialIsWellUnderWay(b *barrier, copying []string) bool {
	working := filter(copying, func(id string) bool { return !b.participant(id).copied })
	mayHaveFarToGo := func(id string) bool {
		report := s.Leases[id].Report
		return report.Expected == 0 || report.Bytes < report.Expected/mostWasted
	}
	return len(working) > 0 && !slices.ContainsFunc(working, mayHaveFarToGo)
}

// measureSpeeds has the step that ends transfer remember how fast each node has copied.
func (m *Machine) measureSpeeds(s *State, step *Step) {
	if s.Target == nil {
		return
	}
	target := *s.Target
	target.Speeds = map[string]float64{}
	maps.Copy(target.Speeds, s.Target.Speeds)
	for id, space := range spaceToCopy(s.Index.Moving()) {
		took := max(m.firstSeen(m.progress.doneAt[id]).Sub(m.phaseStart(s)), time.Millisecond)
		speed := space / took.Seconds()
		if before := target.Speeds[id]; before > 0 {
			speed = min(speed, 4*before) // a few empty ranges say little about the rest
		}
		target.Speeds[id] = speed
	}
	step.Head.Target = &target
}

// bytesCopied adds up what the nodes have reported of the present transfer.
func (s *State) bytesCopied() (bytes uint64) {
	for _, l := range s.Leases {
		if l.Report.Ack >= s.Active.Entered {
			bytes += l.Report.Bytes
		}
	}
	return bytes
}
