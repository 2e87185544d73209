//go:build unix

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/ringgrpc"
	"github.com/ringward/ringward/examples/tally/tallypb"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const tallyProgram = "github.com/ringward/ringward/examples/tally"

func TestTheGRPCServiceCountsEachWriteOnceUnderFaults(t *testing.T) {
	t.Parallel()
	f := newStormFleet(t, tallyProgram, change.Settings{Handoff: ring.Exclusive})
	services := []tallypb.TallyClient{f.tally(f.client), f.tally(f.laggard())}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var traffic errgroup.Group
	keys := make([]talliedKey, 16)
	var counts tallyCounts
	for i := range keys {
		k := &keys[i]
		k.name = "k" + strconv.Itoa(i)
		k.counts = &counts
		traffic.Go(func() error { return k.keepAdding(ctx, services[i%2]) })
		traffic.Go(func() error { return k.keepWatching(ctx, services[i/2%2]) })
	}
	f.runStorm(func() {
		want := counts.acknowledged.Load() + 20
		require.Eventually(t, func() bool { return counts.acknowledged.Load() >= want }, ringtest.Patience, 5*time.Millisecond)
	}, transientFaults)
	stop()
	require.NoError(t, traffic.Wait())
	for i := range keys {
		total, err := services[0].Add(ringgrpc.Write(ringtest.Context(t), keys[i].name), &tallypb.AddRequest{})
		require.NoError(t, err)
		require.NoError(t, keys[i].check(total.GetValue(), keys[i].least.Load()))
	}
	require.Positive(t, counts.interrupted.Load())
	t.Logf("%d writes acknowledged and %d in doubt; %d streams interrupted", counts.acknowledged.Load(), counts.unknown.Load(), counts.interrupted.Load())
}

func (f *fleet) tally(c *client.Client) tallypb.TallyClient {
	conn, err := ringgrpc.NewConn(c)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return tallypb.NewTallyClient(conn)
}

type tallyCounts struct{ acknowledged, unknown, interrupted atomic.Int64 }

// talliedKey has one writer, which adds one at a time.
type talliedKey struct {
	name   string
	counts *tallyCounts
	// least is the last total that was acknowledged. most counts the writes that were not refused.
	least, most atomic.Int64
}

// check fails for a write that was lost, made twice, or refused and yet made.
func (k *talliedKey) check(total, least int64) error {
	if most := k.most.Load(); total < least || total > most {
		return fmt.Errorf("key %s has total %d, and must have from %d to %d", k.name, total, least, most)
	}
	return nil
}

func (k *talliedKey) keepAdding(ctx context.Context, service tallypb.TallyClient) error {
	for ctx.Err() == nil {
		k.most.Add(1)
		attempt, cancel := context.WithTimeout(ctx, stormTTL)
		total, err := service.Add(ringgrpc.Write(attempt, k.name), &tallypb.AddRequest{Amount: 1})
		cancel()
		_, refused := errors.AsType[*guard.Refusal](err)
		switch {
		case refused:
			k.most.Add(-1)
		case errors.Is(err, guard.ErrUnknown):
			k.counts.unknown.Add(1)
		case err != nil:
			return err
		default:
			if err := k.check(total.GetValue(), k.least.Load()+1); err != nil {
				return err
			}
			k.least.Store(total.GetValue())
			k.counts.acknowledged.Add(1)
		}
		time.Sleep(60 * time.Millisecond) // spares the machine
	}
	return nil
}

// keepWatching requires that the totals never fall, across streams and owners.
func (k *talliedKey) keepWatching(ctx context.Context, service tallypb.TallyClient) error {
	var seen int64
	for ctx.Err() == nil {
		seen = max(seen, k.least.Load())
		stream, err := service.Watch(ringgrpc.Read(ctx, k.name), &tallypb.WatchRequest{})
		for err == nil {
			var total *tallypb.Total
			total, err = stream.Recv()
			if err != nil {
				break
			}
			if wrong := k.check(total.GetValue(), seen); wrong != nil {
				return fmt.Errorf("in a stream, %w", wrong)
			}
			seen = total.GetValue()
		}
		if errors.Is(err, ringgrpc.ErrInterrupted) {
			k.counts.interrupted.Add(1)
		}
	}
	return nil
}
