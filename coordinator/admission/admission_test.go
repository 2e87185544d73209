package admission_test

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

	"github.com/ringward/ringward/coordinator/admission"
	"github.com/ringward/ringward/internal/refusal"
)

var large = admission.Job{Large: true}

// withGate runs a test on a fake clock, and then requires that nothing is left held.
func withGate(t *testing.T, test func(*testing.T, *admission.Gate)) {
	synctest.Test(t, func(t *testing.T) {
		g := admission.New(admission.Config{})
		test(t, g)
		g.Close()
		for name, queue := range g.Queues() {
			usage := queue.Usage()
			usage.Refused = 0
			assert.Zero(t, usage, name)
		}
	})
}

func occupy(t *testing.T, g *admission.Gate) *admission.Ticket {
	turn, err := g.Enter(t.Context(), large)
	require.NoError(t, err)
	return turn
}

// holdAll returns a request whose result takes all the room for large ones.
func holdAll(t *testing.T, g *admission.Gate) (context.Context, *admission.Request) {
	ctx, request := g.Begin(t.Context(), admission.Reader)
	_, err := admission.Do(ctx, g, large, func(context.Context) (int, int64, error) { return 0, 1 << 30, nil })
	require.NoError(t, err)
	return ctx, request
}

func TestClassesGoInOrderAndEachFromItsOldest(t *testing.T) {
	withGate(t, func(t *testing.T, g *admission.Gate) {
		first := occupy(t, g)
		var order []int
		var callers sync.WaitGroup
		for i, class := range []admission.Class{admission.Reader, admission.Node, admission.Reader, admission.OperatorChange, admission.OperatorRead} {
			ctx, _ := g.Begin(t.Context(), class)
			callers.Go(func() {
				turn, err := g.Enter(ctx, large)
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
	withGate(t, func(t *testing.T, g *admission.Gate) {
		var taken []*admission.Ticket
		for range max(1, runtime.GOMAXPROCS(0)/2) {
			taken = append(taken, g.Encode(t.Context(), 0))
		}
		order := make(chan int, 2)
		for _, sent := range []int{100 << 20, 64 << 10} {
			go func() {
				defer g.Encode(t.Context(), sent).Release()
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

func TestWorkThatGetsNoTurnIsRefusedUnlessPatient(t *testing.T) {
	withGate(t, func(t *testing.T, g *admission.Gate) {
		time.AfterFunc(time.Hour, occupy(t, g).Release)
		_, err := g.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)
		assert.EqualValues(t, 1, g.Queues()["large"].Usage().Refused)

		small, err := g.Enter(t.Context(), admission.Job{})
		require.NoError(t, err, "small work does not wait for large")
		small.Release()

		turn, err := g.Enter(t.Context(), admission.Job{Large: true, Patient: true})
		require.NoError(t, err)
		turn.Release()
	})
}

func TestTheLeaderWaitsForNoRequestAndRequestsWaitForIt(t *testing.T) {
	withGate(t, func(t *testing.T, g *admission.Gate) {
		reader := occupy(t, g)
		done, err := g.Lead(t.Context(), true)
		require.NoError(t, err)
		reader.Release()
		_, err = g.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)

		smallDone, err := g.Lead(t.Context(), false)
		require.NoError(t, err, "a small ring does not wait for a large one")
		smallDone()

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = g.Lead(ctx, true)
		require.ErrorIs(t, err, context.DeadlineExceeded, "large rings go one at a time")
		done()
	})
}

func TestEqualJobsShareWorkThatEndsWithItsLastCaller(t *testing.T) {
	withGate(t, func(t *testing.T, g *admission.Gate) {
		var runs, cancelled atomic.Int32
		ask := func(patience time.Duration) (int, error) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			return admission.Do(ctx, g, admission.Job{Key: "k"}, func(ctx context.Context) (int, int64, error) {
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
	withGate(t, func(t *testing.T, g *admission.Gate) {
		ended := make(chan error)
		go func() {
			_, err := admission.Do(t.Context(), g, large, func(ctx context.Context) (int, int64, error) {
				<-ctx.Done()
				return 0, 0, ctx.Err()
			})
			ended <- err
		}()
		synctest.Wait()
		_, err := g.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)

		operator, _ := g.Begin(t.Context(), admission.OperatorChange)
		turn, err := g.Enter(operator, large)
		require.NoError(t, err)
		turn.Release()
		require.ErrorIs(t, <-ended, refusal.Busy)
	})
}

func TestAPanicReachesTheCallerAndFreesTheTurn(t *testing.T) {
	withGate(t, func(t *testing.T, g *admission.Gate) {
		assert.Panics(t, func() {
			_, _ = admission.Do(t.Context(), g, large, func(context.Context) (int, int64, error) { panic("bug") })
		})
	})
}

func TestASlowReaderIsDroppedOnlyWhenAnotherWaits(t *testing.T) {
	withGate(t, func(t *testing.T, g *admission.Gate) {
		ctx, request := holdAll(t, g)
		interrupted := make(chan struct{})
		var sent atomic.Pointer[error]
		go func() {
			defer admission.LetGo(ctx)
			err := request.Send(func() error { <-interrupted; return errors.New("deadline") }, sync.OnceFunc(func() { close(interrupted) }))
			sent.Store(&err)
		}()
		time.Sleep(time.Hour)
		require.Nil(t, sent.Load())
		occupy(t, g).Release()
		require.ErrorIs(t, *sent.Load(), admission.ErrDropped)
	})
}

func TestALongReplyGivesWayOnlyToAHigherClass(t *testing.T) {
	withGate(t, func(t *testing.T, g *admission.Gate) {
		ctx, request := holdAll(t, g)
		go func() {
			defer admission.LetGo(ctx)
			for request.Send(func() error { return nil }, func() {}) == nil {
				time.Sleep(7 * time.Millisecond) // encoding
			}
		}()
		_, err := g.Enter(t.Context(), large)
		require.ErrorIs(t, err, refusal.Busy)

		operator, _ := g.Begin(t.Context(), admission.OperatorChange)
		turn, err := g.Enter(operator, large)
		require.NoError(t, err)
		turn.Release()
	})
}
