package workqueue_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
)

var large = workqueue.Job{Large: true}

// withLimiter runs a test on a fake clock, and then requires that nothing is left held.
func withLimiter(t *testing.T, test func(*testing.T, *workqueue.Limiter)) {
	synctest.Test(t, func(t *testing.T) {
		limiter := workqueue.New(workqueue.Config{})
		test(t, limiter)
		limiter.Close()
		for name, queue := range limiter.Queues() {
			usage := queue.Usage()
			usage.Refused = 0
			assert.Zero(t, usage, name)
		}
	})
}

func occupy(t *testing.T, limiter *workqueue.Limiter) *workqueue.Reservation {
	turn, err := limiter.Enter(t.Context(), large)
	require.NoError(t, err)
	return turn
}

// holdAll returns a request whose result takes all the room for large ones.
func holdAll(t *testing.T, limiter *workqueue.Limiter) (context.Context, *workqueue.Request) {
	ctx, request := limiter.Begin(t.Context(), workqueue.Reader)
	_, err := workqueue.Do(ctx, limiter, large, func(context.Context) (int, int64, error) { return 0, 1 << 30, nil })
	require.NoError(t, err)
	return ctx, request
}

func TestPrioritiesGoInOrderAndEachFromItsOldest(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		first := occupy(t, limiter)
		var order []int
		var callers sync.WaitGroup
		for i, priority := range []workqueue.Priority{workqueue.Reader, workqueue.Node, workqueue.Reader, workqueue.OperatorChange, workqueue.OperatorRead} {
			ctx, _ := limiter.Begin(t.Context(), priority)
			callers.Go(func() {
				turn, err := limiter.Enter(ctx, large)
				assert.NoError(t, err)
				order = append(order, i)
				turn.Release()
			})
			time.Sleep(time.Millisecond)
		}
		first.Release()
		callers.Wait()
		assert.Equal(t, []int{3, 4, 1, 0, 2}, order)
	})
}

func TestAShortReplyIsEncodedBeforeOlderLongOnes(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		var taken []*workqueue.Reservation
		for range max(1, runtime.GOMAXPROCS(0)/2) {
			taken = append(taken, limiter.EnterEncoding(t.Context(), 0))
		}
		order := make(chan int, 2)
		for _, sent := range []int{100 << 20, 64 << 10} {
			go func() {
				defer limiter.EnterEncoding(t.Context(), sent).Release()
				order <- sent
			}()
			time.Sleep(time.Millisecond)
		}
		taken[0].Release()
		assert.Equal(t, 64<<10, <-order)
		synctest.Wait()
		for _, turn := range taken {
			turn.Release()
		}
	})
}

func TestWorkThatGetsNoTurnIsRefusedUnlessMarkedOtherwise(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		time.AfterFunc(time.Hour, occupy(t, limiter).Release)
		_, err := limiter.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)
		assert.EqualValues(t, 1, limiter.Queues()["large"].Usage().Refused)

		small, err := limiter.Enter(t.Context(), workqueue.Job{})
		require.NoError(t, err, "small work does not wait for large")
		small.Release()

		turn, err := limiter.Enter(t.Context(), workqueue.Job{Large: true, NeverRefused: true})
		require.NoError(t, err)
		turn.Release()
	})
}

func TestTheLeaderWaitsForNoRequestAndRequestsWaitForIt(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		reader := occupy(t, limiter)
		done, err := limiter.EnterAsLeader(t.Context(), large)
		require.NoError(t, err)
		reader.Release()
		_, err = limiter.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)

		smallDone, err := limiter.EnterAsLeader(t.Context(), workqueue.Job{})
		require.NoError(t, err, "a small ring does not wait for a large one")
		smallDone()

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = limiter.EnterAsLeader(ctx, large)
		require.ErrorIs(t, err, context.DeadlineExceeded, "large rings go one at a time")
		done()
	})
}

func TestEqualJobsShareWorkThatEndsWithItsLastCaller(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		var runs, cancelled atomic.Int32
		ask := func(timeout time.Duration) (int, error) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			return workqueue.Do(ctx, limiter, workqueue.Job{Key: "k"}, func(ctx context.Context) (int, int64, error) {
				runs.Add(1)
				select {
				case <-time.After(time.Minute):
					return 42, 0, nil
				case <-ctx.Done():
					cancelled.Add(1)
					return 0, 0, ctx.Err()
				}
			})
		}
		go func() { _, _ = ask(time.Second) }() // it starts the work, and leaves
		synctest.Wait()
		answer, err := ask(time.Hour)
		require.NoError(t, err)
		assert.Equal(t, 42, answer)
		assert.EqualValues(t, 1, runs.Load())

		_, err = ask(time.Second)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		synctest.Wait()
		assert.EqualValues(t, 1, cancelled.Load())
	})
}

func TestALongReadGivesWayOnlyToAnOperatorsChange(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		ended := make(chan error)
		go func() {
			_, err := workqueue.Do(t.Context(), limiter, large, func(ctx context.Context) (int, int64, error) {
				<-ctx.Done()
				return 0, 0, ctx.Err()
			})
			ended <- err
		}()
		synctest.Wait()
		_, err := limiter.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)

		operator, _ := limiter.Begin(t.Context(), workqueue.OperatorChange)
		turn, err := limiter.Enter(operator, large)
		require.NoError(t, err)
		turn.Release()
		require.ErrorIs(t, <-ended, refusal.Busy)
	})
}

func TestAPanicReachesTheCallerAndFreesTheTurn(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		assert.Panics(t, func() {
			_, _ = workqueue.Do(t.Context(), limiter, large, func(context.Context) (int, int64, error) { panic("bug") })
		})
	})
}

func TestASlowReaderIsDroppedOnlyWhenAnotherWaits(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		ctx, request := holdAll(t, limiter)
		interrupted := make(chan struct{})
		var sent atomic.Pointer[error]
		go func() {
			defer workqueue.ReleaseHeld(ctx)
			err := request.Send(func() error { <-interrupted; return errors.New("deadline") }, sync.OnceFunc(func() { close(interrupted) }))
			sent.Store(&err)
		}()
		time.Sleep(time.Hour)
		require.Nil(t, sent.Load())
		occupy(t, limiter).Release()
		require.ErrorIs(t, *sent.Load(), workqueue.ErrDropped)
	})
}

func TestALongReplyGivesWayOnlyToAHigherPriority(t *testing.T) {
	withLimiter(t, func(t *testing.T, limiter *workqueue.Limiter) {
		ctx, request := holdAll(t, limiter)
		go func() {
			defer workqueue.ReleaseHeld(ctx)
			for request.Send(func() error { return nil }, func() {}) == nil {
				time.Sleep(7 * time.Millisecond) // encoding
			}
		}()
		_, err := limiter.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)

		operator, _ := limiter.Begin(t.Context(), workqueue.OperatorChange)
		turn, err := limiter.Enter(operator, large)
		require.NoError(t, err)
		turn.Release()
	})
}
