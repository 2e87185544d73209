package ringgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/ringgrpc"
)

func isRefusal(err error) bool {
	_, refused := errors.AsType[*guard.Refusal](err)
	return refused
}

func TestARefusalNamesItsEpochAndReachesNoHandler(t *testing.T) {
	f := newFleet(t, exclusive())
	a := f.join("a")
	ticket := f.ticket("any \x00\xff bytes", guard.Write)
	_, err := invoke(ringgrpc.WithTicket(f.ctx, ticket), f.conn, "")
	require.NoError(t, err)

	stale := ticket
	stale.Version--
	_, unaryErr := invoke(ringgrpc.WithTicket(f.ctx, stale), f.conn, "")
	_, streamErr := f.open(ringgrpc.WithTicket(f.ctx, stale))
	for _, err := range []error{unaryErr, streamErr} {
		var refusal *guard.Refusal
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, ticket.Version, refusal.Epoch)
		assert.NotErrorIs(t, err, guard.ErrUnknown)
	}

	_, err = invoke(f.ctx, f.conn, "")
	assert.ErrorContains(t, err, "ringgrpc.Read")
	plain, err := grpc.NewClient(a.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer plain.Close()
	_, err = invoke(f.ctx, plain, "")
	assert.Equal(t, codes.InvalidArgument, status.Code(err), "a call with no ticket")
	assert.EqualValues(t, 1, a.handled.Load())

	require.NoError(t, a.Close())
	_, unaryErr = invoke(ringgrpc.WithTicket(f.ctx, ticket), f.newConn(), "")
	_, streamErr = f.open(ringgrpc.WithTicket(f.ctx, ticket))
	assert.True(t, isRefusal(unaryErr) && isRefusal(streamErr), "with nobody listening: %v; %v", unaryErr, streamErr)
}

func TestAWriteThatReachedItsHandlerIsNeverRefusedOrRepeated(t *testing.T) {
	const retryEverything = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3, "initialBackoff": "0.001s",
		"maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE", "UNKNOWN"]}}]}`
	var last atomic.Pointer[net.Conn]
	dial := func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		last.Store(&conn)
		return conn, err
	}
	f := newFleet(t, exclusive(), grpc.WithDefaultServiceConfig(retryEverything), grpc.WithContextDialer(dial))
	f.unary = func(ctx context.Context, m *member, text string) (string, error) {
		switch text {
		case "connection breaks":
			(*last.Load()).Close()
			<-ctx.Done()
		case "another node refused":
			return "", fmt.Errorf("the second step: %w", &guard.Refusal{Reason: "no"})
		case "a call on a Conn was refused":
			stale := f.ticket("k", guard.Write)
			stale.Version--
			return invoke(ringgrpc.WithTicket(ctx, stale), m.Conn, "")
		case "unavailable":
			return "", status.Error(codes.Unavailable, "the disk is away")
		case "answer too large":
			return strings.Repeat("x", 5<<20), nil
		case "commit fails unnoticed":
			_ = ringgrpc.RequestOf(ctx).Commit(ctx, []byte("no record"))
		case "commit fails as not found":
			_ = ringgrpc.RequestOf(ctx).Commit(ctx, []byte("no record"))
			fallthrough
		case "not found":
			return "", status.Error(codes.NotFound, "no such thing")
		}
		return "", nil
	}
	a := f.join("a")
	for _, text := range []string{
		"connection breaks", "another node refused", "a call on a Conn was refused", "unavailable",
		"answer too large", "commit fails unnoticed", "commit fails as not found",
	} {
		_, err := invoke(ringgrpc.Write(f.ctx, "k"), f.conn, text)
		assert.ErrorIs(t, err, guard.ErrUnknown, text)
		assert.False(t, isRefusal(err), text)
		assert.EqualValues(t, 1, a.handled.Swap(0), text)
	}

	_, err := invoke(ringgrpc.Write(f.ctx, "k"), f.conn, "not found")
	assert.Equal(t, codes.NotFound, status.Code(err))
	assert.NotErrorIs(t, err, guard.ErrUnknown)

	a.handled.Store(0)
	_, err = invoke(ringgrpc.Read(f.ctx, "k"), f.conn, "answer too large")
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	assert.EqualValues(t, 1, a.handled.Load(), "a read is not repeated for an error that would only come again")
}

func TestAReadIsRepeatedAfterALostAnswer(t *testing.T) {
	f := newFleet(t, exclusive())
	f.unary = func(_ context.Context, m *member, _ string) (string, error) {
		if m.handled.Load() == 1 {
			return "", guard.ErrUnknown
		}
		return "second", nil
	}
	f.join("a")
	answer, err := invoke(ringgrpc.Read(f.ctx, "k"), f.conn, "")
	require.NoError(t, err)
	assert.Equal(t, "second", answer)
}
