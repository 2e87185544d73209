package check

import (
	"fmt"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

const (
	// A member that goes down within flapWindow of coming up needs twice as many
	// passes as the last time to come up again, up to 2^maxDoublings times Rise.
	flapWindow   = 10 * time.Minute
	maxDoublings = 6
)

// target is what a check is of. A member with a new address starts afresh.
type target struct{ id, addr string }

func targetOf(n ring.Node) target { return target{n.ID, n.Addr} }

// judge turns the results of checks into marks. It does no I/O and reads no clock.
type judge struct {
	fall, rise int
	records    map[target]record
}

type record struct {
	// up is what the ring said in the last round.
	up bool
	// streak counts the checks in a row that have disagreed with the ring.
	streak int
	// cameUp is when the ring was last seen to bring the member up.
	cameUp    time.Time
	doublings int
}

type mark struct {
	id  string
	up  bool
	why string
}

type verdict struct {
	// marks has the ups first, which make room for the downs.
	marks   []mark
	failing int
	// doubt is one of the failures, if most members failed.
	doubt error
}

// weigh takes a round's results, in which nil is a pass. A member without one is new.
func (j *judge) weigh(nodes []ring.Node, results map[target]error, now time.Time) verdict {
	var v verdict
	var example error
	for _, n := range nodes {
		if err := results[targetOf(n)]; err != nil {
			v.failing++
			example = err
		}
	}
	if change.IsMost(v.failing, len(nodes)) {
		v.doubt = example
	}

	records := make(map[target]record, len(nodes))
	var downs []mark
	for _, n := range nodes {
		failure, checked := results[targetOf(n)]
		if !checked {
			continue
		}
		r := j.recordOf(n, now)
		// A failure among so many does not count. Otherwise the members that are the
		// last to be reached when this machine's network returns would be marked down.
		counts := failure == nil || v.doubt == nil
		if passed := failure == nil; passed != n.Up && counts {
			r.streak++
		} else {
			r.streak = 0
		}
		records[targetOf(n)] = r
		switch {
		case n.Up && r.streak >= j.fall:
			downs = append(downs, mark{id: n.ID, why: failure.Error()})
		case !n.Up && r.streak >= j.rise<<r.doublings:
			v.marks = append(v.marks, mark{id: n.ID, up: true, why: fmt.Sprintf("passed %d in a row", r.streak)})
		}
	}
	j.records = records
	v.marks = append(v.marks, downs...)
	return v
}

// recordOf returns a member's record, brought up to date with the ring. It goes by
// the ring, whoever set the mark, so two checkers that disagree slow each other down.
func (j *judge) recordOf(n ring.Node, now time.Time) record {
	r, known := j.records[targetOf(n)]
	if !known {
		return record{up: n.Up}
	}
	if r.up == n.Up {
		return r
	}
	r.up = n.Up
	r.streak = 0
	switch {
	case n.Up:
		r.cameUp = now
	case now.Sub(r.cameUp) < flapWindow:
		r.doublings = min(r.doublings+1, maxDoublings)
	default:
		r.doublings = 0
	}
	return r
}
