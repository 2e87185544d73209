package ringgrpc_test

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/ringgrpc"
	"github.com/ringward/ringward/ring"
)

func receive(stream grpc.ClientStream) (string, error) {
	text := new(wrapperspb.StringValue)
	err := stream.RecvMsg(text)
	return text.GetValue(), err
}

func TestALongStreamNeitherHoldsUpAMoveNorOutlastsIt(t *testing.T) {
	// None of these handlers would end by itself, and each then claims to have succeeded.
	stuckIn := map[string]func(grpc.ServerStream){
		"receive": func(s grpc.ServerStream) { _ = s.RecvMsg(new(wrapperspb.StringValue)) },
		"send to a caller that does not read": func(s grpc.ServerStream) {
			var err error
			for err == nil {
				err = s.SendMsg(wrapperspb.String(strings.Repeat("x", 1<<20)))
			}
		},
		"context": func(s grpc.ServerStream) { <-s.Context().Done() },
	}
	f := newFleet(t, exclusive())
	var running atomic.Int64
	f.stream = func(m *member, s grpc.ServerStream) error {
		what := new(wrapperspb.StringValue)
		if err := s.RecvMsg(what); err != nil {
			return err
		}
		if stuck := stuckIn[what.GetValue()]; stuck != nil {
			running.Add(1)
			defer running.Add(-1)
			stuck(s)
			return nil
		}
		assert.Zero(t, running.Load(), "the next owner serves beside the last")
		return s.SendMsg(wrapperspb.String(m.id))
	}
	a := f.join("a")
	f.join("b")
	key := f.keyOf(a)
	var streams []grpc.ClientStream
	for what := range stuckIn {
		stream, err := f.open(ringgrpc.Read(f.ctx, key))
		require.NoError(t, err)
		require.NoError(t, stream.SendMsg(wrapperspb.String(what)))
		streams = append(streams, stream)
	}
	f.eventually("the handlers run", func() bool { return running.Load() == 3 })

	require.NoError(t, a.Leave(f.ctx))
	again, err := f.open(ringgrpc.Read(f.ctx, key))
	require.NoError(t, err)
	require.NoError(t, again.SendMsg(wrapperspb.String("who")))
	owner, err := receive(again)
	require.NoError(t, err)
	assert.Equal(t, "b", owner)
	_, err = receive(again)
	assert.Equal(t, io.EOF, err)

	for _, stream := range streams {
		var err error
		for err == nil {
			_, err = receive(stream)
		}
		assert.ErrorIs(t, err, ringgrpc.ErrInterrupted)
		assert.ErrorIs(t, err, guard.ErrUnknown)
	}
}

func TestNothingIsAnsweredOnceTheLeaseHasRunOut(t *testing.T) {
	settings := exclusive()
	settings.LeaseTTL = new(ring.Duration(3 * time.Second))
	f := newFleet(t, settings)
	awaitLapse := func(ctx context.Context) { <-ringgrpc.RequestOf(ctx).Awaited() }
	f.unary = func(ctx context.Context, _ *member, _ string) (string, error) {
		awaitLapse(ctx)
		return "late", nil
	}
	f.stream = func(_ *member, s grpc.ServerStream) error {
		awaitLapse(s.Context())
		_ = s.SendMsg(wrapperspb.String("late"))
		return nil
	}
	a := f.join("a")
	stream, err := f.open(ringgrpc.Read(f.ctx, "k"))
	require.NoError(t, err)
	unaryErr := make(chan error)
	go func() {
		_, err := invoke(ringgrpc.Write(f.ctx, "k"), f.conn, "")
		unaryErr <- err
	}()
	f.eventually("the handlers run", func() bool { return a.handled.Load() == 2 })

	f.Stop()
	_, err = receive(stream)
	assert.ErrorIs(t, err, guard.ErrUnknown)
	assert.ErrorIs(t, <-unaryErr, guard.ErrUnknown)
	f.Restart()
}
