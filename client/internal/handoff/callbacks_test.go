package handoff

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

const (
	partitions = 16384
	forever    = 1000 * time.Hour
)

var errNoDatabase = errors.New("no database")

// application runs a core's callbacks on the driver's clock.
type application struct {
	*driver
	// behave says how long a call takes, and what it returns.
	behave func(kind Kind, partitions []int) (time.Duration, error)
	// ignoresContext keeps a call running when it is cancelled.
	ignoresContext bool

	calls       []*runningCall
	made        map[Kind]int
	mostRunning int
}

type runningCall struct {
	job  *Job
	ends time.Duration
	err  error
}

// newApplication returns the only owner of an exclusive ring, which has begun to acquire it.
func newApplication(t *testing.T, behave func(Kind, []int) (time.Duration, error), options ...func(*Core)) *application {
	a := &application{driver: newDriver(t, Disk{}), behave: behave, made: map[Kind]int{}}
	for _, option := range options {
		option(a.Core)
	}
	a.settings.Handoff = ring.Exclusive
	a.Renewed(a.lease, a.time, &wire.Lease{TTL: ring.Duration(forever), Unchanged: true})
	a.begin(a.offer(oneRange(2, ring.Stable, "a", "")))
	return a
}

func callPerPartition(c *Core) { c.callsPerPartition = true }

func (a *application) begin(jobs []*Job) {
	for _, j := range jobs {
		if j.callbacks != nil {
			a.call(j)
		}
	}
}

func (a *application) call(j *Job) {
	var numbers []int
	for _, o := range j.Callback() {
		numbers = append(numbers, ring.Partition(o.First, partitions))
	}
	takes, err := a.behave(j.Kind, numbers)
	a.calls = append(a.calls, &runningCall{job: j, ends: a.time + takes, err: err})
	a.made[j.Kind]++
	a.mostRunning = max(a.mostRunning, len(a.calls))
}

func (a *application) next() {
	start, cancel := a.Next()
	a.begin(start)
	for _, call := range a.calls {
		if !a.ignoresContext && slices.Contains(cancel, call.job) {
			call.ends, call.err = a.time, errors.New("cancelled")
		}
	}
}

func (a *application) runFor(d time.Duration) {
	until := a.time + d
	a.next()
	for {
		wake, first := a.Wake(), -1
		for i, call := range a.calls {
			if call.ends <= min(wake, until) && (first < 0 || call.ends < a.calls[first].ends) {
				first = i
			}
		}
		switch {
		case first >= 0:
			a.end(first)
		case wake <= until:
			a.time = wake
			a.next()
		default:
			a.time = until
			return
		}
	}
}

func (a *application) end(i int) {
	call := a.calls[i]
	a.calls = slices.Delete(a.calls, i, i+1)
	a.time = call.ends
	call.job.CallbackReturned(call.err)
	if call.job.Callback() != nil {
		a.call(call.job)
		return
	}
	a.Finished(call.job, nil)
	a.next()
}

func (a *application) served() int { return len(a.Owned()) }

func takes(d time.Duration) func(Kind, []int) (time.Duration, error) {
	return func(Kind, []int) (time.Duration, error) { return d, nil }
}

// troubled has calls take a while, except those with one partition.
func troubled(usual time.Duration, partition int, unusual time.Duration, err error) func(Kind, []int) (time.Duration, error) {
	return func(_ Kind, numbers []int) (time.Duration, error) {
		if slices.Contains(numbers, partition) {
			return unusual, err
		}
		return usual, nil
	}
}

func TestQuickCallbacksAreCalledOneAtATimeAndLeaveOneSpanPerRange(t *testing.T) {
	a := newApplication(t, takes(time.Microsecond), callPerPartition)
	a.runFor(callbackTick)
	require.Equal(t, partitions, a.served())
	require.Equal(t, partitions, a.made[Acquire])
	require.Equal(t, 1, a.mostRunning)
	require.Len(t, a.Gate.view.Load().served, 1)
}

func TestSlowCallbacksTakeFewCallsAndLittleLongerThanOne(t *testing.T) {
	for _, each := range []time.Duration{10 * time.Millisecond, time.Second, time.Minute} {
		a := newApplication(t, takes(each), callPerPartition)
		a.runFor(each + 10*callbackTick)
		require.Equal(t, partitions, a.served(), each)
		require.Less(t, a.made[Acquire], 4*maxAcquireJobs)
		require.Less(t, a.mostRunning, 2*maxAcquireJobs)
		require.Nil(t, a.Report().Unserved)
		require.Len(t, a.Gate.view.Load().served, 1)

		a.begin(a.offer(oneRange(5, ring.Cutover, "a", "b")))
		a.runFor(each + 6*callbackTick)
		require.EqualValues(t, 5, a.Report().Ack)
		require.Less(t, a.made[Release], 4*maxReleaseJobs)
	}
}

func TestOnePartitionInTroubleIsTheOnlyOneUnserved(t *testing.T) {
	for name, test := range map[string]struct {
		usual, unusual time.Duration
		err            error
		ignoresContext bool
		within         time.Duration
		why            string
	}{
		"fails among quick calls": {time.Microsecond, 0, errNoDatabase, false, time.Second / 10, "Acquire failed: no database"},
		"hangs among quick calls": {time.Microsecond, forever, nil, true, time.Second / 10, "Acquire has not returned after 5s"},
		"fails in a batch":        {time.Second / 20, 0, errNoDatabase, false, time.Second, "Acquire failed: no database"},
		"hangs in a batch":        {time.Second / 20, forever, nil, false, 6 * time.Second, "Acquire has not returned after 5s"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApplication(t, troubled(test.usual, 9000, test.unusual, test.err), callPerPartition)
			a.ignoresContext = test.ignoresContext
			a.runFor(test.within)
			require.Equal(t, partitions-1, a.served())
			a.runFor(10 * time.Second)
			span := ring.PartitionSpan(9000, partitions)
			unserved := a.Report().Unserved
			require.Equal(t, []lease.UnservedCause{{Span: span, Error: test.why}}, unserved.Causes)
			require.Equal(t, ring.Spans{span}, unserved.Spans)
			require.Equal(t, test.err != nil, len(unserved.Failing) == 1)
			require.NoError(t, unserved.Check())
			require.EqualValues(t, 2, a.Report().Ack)

			key, err := a.Ring().PartitionKey(9000)
			require.NoError(t, err)
			verdict := a.Gate.Explain(&guard.Ticket{UID: "uid", Node: "a", Key: key, Op: guard.Read, Version: 2})
			require.Equal(t, refuse("node a cannot serve partition 9000: "+test.why), verdict)

			a.runFor(10 * time.Second)
			require.Same(t, unserved, a.Report().Unserved, "a report that says nothing new is not sent")
		})
	}
}

func TestADatabaseThatIsDownGetsFewCallsAndItsReturnIsNoticedSoon(t *testing.T) {
	failure := errNoDatabase
	a := newApplication(t, func(Kind, []int) (time.Duration, error) { return 10 * time.Millisecond, failure }, callPerPartition)
	a.runFor(10 * time.Second)
	require.Equal(t, 1.0, a.Report().Unserved.Fraction)
	before := a.made[Acquire]
	a.runFor(10 * longestPause)
	require.LessOrEqual(t, a.made[Acquire]-before, 11*maxAcquireJobs)
	require.Less(t, a.mostRunning, 2*maxAcquireJobs)

	failure = nil
	a.runFor(longestPause + time.Second)
	require.Equal(t, partitions, a.served())
	require.Nil(t, a.Report().Unserved)
}

func TestAFailureIsForgottenWhenItsPartitionMovesAway(t *testing.T) {
	a := newApplication(t, troubled(0, 7, 0, errNoDatabase), callPerPartition)
	a.runFor(time.Second)
	require.Empty(t, a.Report().Unserved.Failing, "it has not failed for long")
	a.begin(a.offer(oneRange(5, ring.Cutover, "a", "b")))
	a.runFor(time.Second)
	require.Nil(t, a.Report().Unserved)
	require.EqualValues(t, 5, a.Report().Ack)
	require.Equal(t, partitions-1, a.made[Release])
}

func TestAnAcquireThatHangsHoldsAMoveUpBeforeCutover(t *testing.T) {
	a := newApplication(t, troubled(0, 7, forever, nil), callPerPartition)
	a.ignoresContext = true
	a.runFor(time.Minute)
	a.begin(a.offer(oneRange(3, ring.Announce, "a", "b")))
	a.runFor(time.Minute)
	require.EqualValues(t, 2, a.Report().Ack)
	require.Contains(t, a.Report().Error, "partition 7: Acquire has not returned")
	require.Equal(t, partitions-1, a.served())

	// Once the move is given up, the node acknowledges again.
	a.begin(a.offer(oneRange(4, ring.Stable, "a", "")))
	a.runFor(time.Second)
	require.EqualValues(t, 4, a.Report().Ack)
}

func TestNoAcquireBeginsOnceTheLeaseHasRunOut(t *testing.T) {
	a := newApplication(t, takes(0), callPerPartition)
	a.time += forever // as in a process that was paused
	j := a.calls[0].job
	j.CallbackReturned(nil)
	require.Nil(t, j.Callback())
}

func TestAStatelessNodeGivesUpOnceOnAnAcquireThatHangs(t *testing.T) {
	a := newApplication(t, troubled(0, 7, forever, nil), callPerPartition)
	a.claim.Stateless = true
	a.runFor(time.Minute - time.Second)
	require.Empty(t, a.Report().Unserved.Failing)
	for _, wait := range []time.Duration{2 * time.Second, time.Hour} {
		a.runFor(wait)
		require.Equal(t, ring.Spans{ring.PartitionSpan(7, partitions)}, a.Report().Unserved.Failing)
		require.Equal(t, partitions+1, a.made[Acquire], "the second call may only be slow")
	}
}
