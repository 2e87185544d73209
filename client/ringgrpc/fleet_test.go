package ringgrpc_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/ringgrpc"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const (
	name         = "test"
	unaryMethod  = "/test.Service/Unary"
	streamMethod = "/test.Service/Stream"
)

func TestMain(m *testing.M) {
	processtest.SetParallel(8) // the tests mostly wait
	m.Run()
}

// fleet is one ring on a real coordinator. Set its handlers and options before a node starts.
type fleet struct {
	t *testing.T
	*ringtest.Server
	ctx    context.Context
	client *client.Client
	conn   *ringgrpc.Conn

	unary  func(ctx context.Context, m *member, text string) (string, error)
	stream func(m *member, stream grpc.ServerStream) error
	adjust func(*ringgrpc.Config)
}

type member struct {
	*ringgrpc.Node
	id    string
	store records.Store
	// handled counts the calls that have reached a handler.
	handled atomic.Int64
}

func newFleet(t *testing.T, settings change.Settings, options ...grpc.DialOption) *fleet {
	t.Parallel()
	f := &fleet{t: t, Server: ringtest.Start(t), ctx: ringtest.Context(t), unary: getOrPut, adjust: func(*ringgrpc.Config) {}}
	settings.Partitions = 16
	ringtest.Create(t, f.Admin, name, settings)
	f.client = ringtest.Dial(t, client.Config{Endpoints: []string{f.URL}, Ring: name})
	f.conn = f.newConn(options...)
	return f
}

func exclusive() change.Settings { return change.Settings{Handoff: ring.Exclusive} }

func (f *fleet) newConn(options ...grpc.DialOption) *ringgrpc.Conn {
	conn, err := ringgrpc.NewConn(f.client, options...)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func getOrPut(ctx context.Context, m *member, text string) (string, error) {
	request := ringgrpc.RequestOf(ctx)
	if request.Op == guard.Write {
		return m.id, m.store.Put(ctx, request, []byte(text))
	}
	record, err := m.store.Get(ctx, request)
	return string(record.Value), err
}

// join starts a node, and returns once the fleet's client has it as a member.
func (f *fleet) join(id string) *member { return f.start(id, f.t.TempDir(), new(records.Memory)) }

func (f *fleet) start(id, dir string, storage records.Storage) *member {
	f.t.Helper()
	m := &member{id: id, store: records.Store{Storage: storage}}
	config := ringgrpc.Config{
		Node:     node.Config{Endpoints: []string{f.URL}, Ring: name, ID: id, Dir: dir, Store: m.store, Logger: slog.New(slog.DiscardHandler)},
		Listen:   "127.0.0.1:0",
		Register: func(n *ringgrpc.Node) { n.Server.RegisterService(f.service(m), nil) },
	}
	f.adjust(&config)
	var err error
	m.Node, err = ringgrpc.Start(f.ctx, config)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = m.Close() })
	require.NoError(f.t, m.Ready(f.ctx))
	// A node is ready after the first wave of its join, and more may follow.
	changes, err := f.Admin.Changes(f.ctx, name, 10)
	require.NoError(f.t, err)
	for _, status := range changes {
		status, err := f.Admin.Await(f.ctx, name, status)
		require.NoError(f.t, err)
		require.NoError(f.t, f.client.WaitFor(f.ctx, status.Epoch))
	}
	require.NoError(f.t, f.client.WaitFor(f.ctx, m.Client().Ring().Epoch()))
	return m
}

// service is what protoc would generate for two methods that take and give text.
func (f *fleet) service(m *member) *grpc.ServiceDesc {
	unary := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		text := new(wrapperspb.StringValue)
		if err := decode(text); err != nil {
			return nil, err
		}
		return intercept(ctx, text, &grpc.UnaryServerInfo{FullMethod: unaryMethod}, func(ctx context.Context, _ any) (any, error) {
			m.handled.Add(1)
			answer, err := f.unary(ctx, m, text.GetValue())
			return wrapperspb.String(answer), err
		})
	}
	stream := func(_ any, stream grpc.ServerStream) error {
		m.handled.Add(1)
		return f.stream(m, stream)
	}
	return &grpc.ServiceDesc{
		ServiceName: "test.Service",
		Methods:     []grpc.MethodDesc{{MethodName: "Unary", Handler: unary}},
		Streams:     []grpc.StreamDesc{{StreamName: "Stream", Handler: stream, ClientStreams: true, ServerStreams: true}},
	}
}

func invoke(ctx context.Context, conn grpc.ClientConnInterface, text string) (string, error) {
	answer := new(wrapperspb.StringValue)
	err := conn.Invoke(ctx, unaryMethod, wrapperspb.String(text), answer)
	return answer.GetValue(), err
}

func (f *fleet) open(ctx context.Context) (grpc.ClientStream, error) {
	return f.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, streamMethod)
}

// ticket is for the key's owner, by the fleet's client.
func (f *fleet) ticket(key string, op guard.Op) guard.Ticket {
	r := f.client.Ring()
	owner, _ := r.Owner(key)
	return guard.NewTicket(r, owner, key, op)
}

func (f *fleet) keyOf(m *member) string {
	for i := 0; ; i++ {
		if key := "k" + strconv.Itoa(i); f.ticket(key, guard.Read).Node == m.id {
			return key
		}
	}
}

func (f *fleet) eventually(what string, holds func() bool) {
	f.t.Helper()
	require.Eventually(f.t, holds, ringtest.Patience, 5*time.Millisecond, what)
}
