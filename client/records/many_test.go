package records_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestEachKeyHasItsOwnResult(t *testing.T) {
	onBothHandoffs(t, func(t *testing.T, f *fleet) {
		require.ErrorIs(t, f.store.Put(f.ctx, "early", nil), call.ErrNoMembers)
		f.join("a", "b", "c")
		long := strings.Repeat("k", records.MaxKey+1)
		errs := f.store.WriteMany(f.ctx, []records.Write{
			{Key: "twice", Value: []byte("first")},
			{Key: long},
			{Key: "", Value: []byte("\x00\xff")},
			{Key: "deleted", Value: []byte("x")},
			{Key: "empty", Value: make([]byte, 0)},
			{Key: "empty", Value: make([]byte, records.MaxValue+1)},
			{Key: "twice", Value: []byte("last")},
		})
		for i, err := range errs {
			require.Equal(t, i == 1 || i == 5, errors.Is(err, records.ErrTooLong), i)
			require.Equal(t, i == 1 || i == 5, err != nil, i)
		}
		require.NoError(t, f.store.Delete(f.ctx, "deleted"))
		results := f.store.GetMany(f.ctx, []string{long, "twice", "", "deleted", "empty", "never", "twice"})
		require.ErrorIs(t, results[0].Err, records.ErrTooLong)
		last := records.Result{Value: []byte("last"), Found: true}
		require.Equal(t, []records.Result{last, {Value: []byte("\x00\xff"), Found: true}, {}, {Value: []byte{}, Found: true}, {}, last}, results[1:])
		require.Empty(t, f.store.GetMany(f.ctx, nil))

		require.NoError(t, f.store.Close())
		require.ErrorIs(t, f.store.Put(f.ctx, "late", nil), client.ErrClosed)
	})
}

func TestANodeGetsOneRequestForAllItsKeys(t *testing.T) {
	onBothHandoffs(t, func(t *testing.T, f *fleet) {
		f.join("a", "b", "c", "d", "e")
		all := keys("k", 100)
		// A node that is behind refuses, and a slow one lets the first writes go early. Then try again.
		for f.mostSent("put") != 1 || f.mostSent("get") != 1 || f.mostSent("stamps") > 1 {
			f.mu.Lock()
			clear(f.sent)
			f.mu.Unlock()
			require.Len(t, f.store.GetMany(f.ctx, all), len(all))
			f.write(puts(all, "v"))
		}
	})
}

func TestACallPastTheLimitsOfARequestIsSplit(t *testing.T) {
	t.Parallel()
	f := newFleet(t, change.Settings{})
	f.join("a")
	large, small := keys("large", 9), keys("small", 9000)
	f.write(append(puts(large, strings.Repeat("v", records.MaxValue)), puts(small, "v")...))
	for i, result := range f.store.GetMany(f.ctx, append(large, small...)) {
		require.NoError(t, result.Err)
		require.True(t, result.Found)
		require.Equal(t, i < len(large), len(result.Value) == records.MaxValue)
	}
}

func TestAFailingNodeFailsOnlyTheKeysThatNeedIt(t *testing.T) {
	t.Parallel()
	for _, settings := range []change.Settings{{Replicas: 1}, exclusive} {
		f := newFleet(t, settings)
		f.join("a", "b")
		all := keys("k", 50)
		isOnA := func(i int) bool {
			owner, _ := f.ring.Owner(all[i])
			return owner.ID == "a"
		}
		f.nodes["a"].storage.failing.Store(true)
		for i, err := range f.store.WriteMany(f.ctx, puts(all, "v")) {
			if isOnA(i) {
				require.ErrorIs(t, err, guard.ErrUnknown)
				require.ErrorContains(t, err, errDisk.Error())
			} else {
				require.NoError(t, err)
			}
		}
	}
}

func TestAHangingNodeHoldsUpNoOtherNodesWrites(t *testing.T) {
	t.Parallel()
	f := newFleet(t, change.Settings{Replicas: 1})
	f.join("a", "b")
	f.nodes["a"].storage.hanging.Store(true)
	all := keys("k", 50)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	done := make(chan []error)
	go func() { done <- f.store.WriteMany(ctx, puts(all, "v")) }()
	var onA []int
	for i, key := range all {
		if owner, _ := f.ring.Owner(key); owner.ID == "a" {
			onA = append(onA, i)
			continue
		}
		require.Eventually(t, func() bool {
			_, found, _ := f.store.Get(f.ctx, key)
			return found
		}, ringtest.Patience, time.Millisecond)
	}
	cancel()
	errs := <-done
	for _, i := range onA {
		require.ErrorIs(t, errs[i], context.Canceled)
		require.NotErrorIs(t, errs[i], guard.ErrUnknown, "no value was sent")
	}
}

func TestManyKeysLoseNothingWhileRangesMove(t *testing.T) {
	onBothHandoffs(t, func(t *testing.T, f *fleet) {
		f.join("a", "b", "c")
		var stop atomic.Bool
		var rounds atomic.Int64
		var writer errgroup.Group
		writer.Go(func() error {
			// Each round has keys of its own, so that a lost write is not covered by the next.
			for !stop.Load() {
				round := strconv.FormatInt(rounds.Load(), 10)
				all := append(keys("hot", 20), keys(round+"-", 20)...)
				if err := errors.Join(f.store.WriteMany(f.ctx, puts(all, round))...); err != nil {
					return err
				}
				for i, result := range f.store.GetMany(f.ctx, all) {
					if result.Err != nil || string(result.Value) != round {
						return fmt.Errorf("in round %s, %s gave %+v", round, all[i], result)
					}
				}
				rounds.Add(1)
			}
			return nil
		})
		f.join("d", "e")
		f.run(change.Batch{Leave: []string{"a", "b"}})
		f.join("f")
		f.run(change.Batch{Leave: []string{"c"}})
		stop.Store(true)
		require.NoError(t, writer.Wait())
		require.Positive(t, rounds.Load())
		for round := range int(rounds.Load()) {
			for _, result := range f.store.GetMany(f.ctx, keys(strconv.Itoa(round)+"-", 20)) {
				require.Equal(t, records.Result{Value: []byte(strconv.Itoa(round)), Found: true}, result)
			}
		}
	})
}
