package handoff

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

// The application may hold a lock in each call, or have none.
func TestOneCallIsMadeForAllPartitionsHoweverLongItTakes(t *testing.T) {
	for _, each := range []time.Duration{time.Microsecond, time.Second, time.Hour} {
		a := newApplication(t, takes(each))
		a.runFor(each + callbackTick)
		require.Equal(t, partitions, a.served())
		a.begin(a.offer(oneRange(5, ring.Cutover, "a", "b")))
		a.runFor(each + callbackTick)
		require.EqualValues(t, 5, a.Report().Ack)
		require.Equal(t, map[Kind]int{Acquire: 1, Release: 1}, a.made)
	}
}

func TestAPartitionThatFailsIsFoundByFewCallsInTurn(t *testing.T) {
	for _, each := range []time.Duration{time.Microsecond, time.Second / 10} {
		for _, bad := range []int{0, 9000, partitions - 1} {
			a := newApplication(t, troubled(each, bad, each, errNoDatabase))
			a.runFor(45*each + time.Second)
			require.Equal(t, partitions-1, a.served())
			require.Less(t, a.made[Acquire], 60)
			a.runFor(10 * time.Second)
			require.Equal(t, ring.Spans{ring.PartitionSpan(bad, partitions)}, a.Report().Unserved.Failing)
			require.Equal(t, 1, a.mostRunning)
		}
	}
}

func TestAnOutageOfAnyLengthEndsInFewCalls(t *testing.T) {
	const slowStep = time.Second
	for _, outage := range []time.Duration{time.Millisecond, 150 * time.Millisecond, time.Second} {
		takes, failure := time.Microsecond, errNoDatabase
		a := newApplication(t, func(Kind, []int) (time.Duration, error) { return takes, failure })
		a.runFor(outage)
		require.Equal(t, 1.0, a.Report().Unserved.Fraction)
		takes, failure = slowStep, nil
		a.runFor(longestPause + 16*slowStep)
		require.Equal(t, partitions, a.served(), outage)
		require.Equal(t, 1, a.mostRunning)
	}
}

func TestPartitionsThatFailSlowlyKeepNoOtherFromBeingTried(t *testing.T) {
	bad := []int{1, 2, 3, 4, 9000}
	a := newApplication(t, func(_ Kind, numbers []int) (time.Duration, error) {
		if slices.ContainsFunc(bad, func(p int) bool { return slices.Contains(numbers, p) }) {
			return time.Second, errNoDatabase
		}
		return time.Millisecond, nil
	})
	a.runFor(3 * time.Minute)
	require.Equal(t, partitions-5, a.served())
	bad = bad[:4]
	a.runFor(10 * time.Second)
	require.Equal(t, partitions-4, a.served())
}
