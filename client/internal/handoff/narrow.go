package handoff

import (
	"cmp"
	"slices"

	"github.com/ringward/ringward/ring"
)

// When an Acquire of many partitions fails, a binary search finds those at fault: each
// half is tried by itself, and a half that fails is halved again. The calls are made one
// at a time, and as few as may be, since the application may take as long for one
// partition as for thousands.

// mostCallsInTurn bounds the calls that are planned at once.
const mostCallsInTurn = 256

// startAcquireInTurn makes one call for what is free and not held back, and then the calls
// for the failures that are due.
func (c *Core) startAcquireInTurn(free, heldBack ring.Spans, due []failure) {
	isAwaited := func(j *Job) bool { return j.Kind == Acquire && !j.callbacks.overdue }
	if len(c.failures) > 0 && slices.ContainsFunc(c.jobs, isAwaited) {
		return
	}
	var calls [][]Ownership
	if fresh := c.toAcquire(free.Without(heldBack)); len(fresh) > 0 {
		calls = append(calls, fresh)
	}
	// The longest wait goes first, so that calls which fail slowly keep no others out.
	slices.SortStableFunc(due, func(a, b failure) int { return cmp.Compare(a.last, b.last) })
	notFree := free.Complement()
	for len(due) > 0 && len(calls) < mostCallsInTurn {
		var spans ring.Spans
		spans, due = takeNextCall(due)
		if call := c.toAcquire(spans.Without(notFree)); len(call) > 0 {
			calls = append(calls, call)
		}
	}
	if len(calls) > 0 {
		c.startCalls(Acquire, calls)
	}
}

// takeNextCall puts no partition that has failed alone together with others.
func takeNextCall(due []failure) (call ring.Spans, rest []failure) {
	size := 1
	for size < min(len(due), due[0].callSize) && !due[size].alone {
		size++
	}
	for _, f := range due[:size] {
		call = append(call, f.Span)
	}
	return call.Union(nil), due[size:]
}

// widenCalls follows a success. If all failed only because, say, a database was down, the
// search then ends in a few calls, however narrow it had become.
func (c *Core) widenCalls() {
	for i := range c.failures {
		if f := &c.failures[i]; !f.alone {
			f.callSize = min(2*f.callSize, len(c.failures))
		}
	}
}
