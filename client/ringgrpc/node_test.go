package ringgrpc_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/ringgrpc"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// loopbackTLS returns settings for both ends, with the certificate of package httptest.
func loopbackTLS() *tls.Config {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return &tls.Config{Certificates: server.TLS.Certificates, RootCAs: roots}
}

// hookedStore calls a function after each Export has written its records.
type hookedStore struct {
	node.Store
	afterExport func(context.Context, ring.Spans)
}

func (s hookedStore) Export(ctx context.Context, spans ring.Spans, w io.Writer) error {
	defer s.afterExport(ctx, spans)
	return s.Store.Export(ctx, spans, w)
}

func TestCopiesAndForwardedWritesTakeTheServicesOwnTLSPort(t *testing.T) {
	config := loopbackTLS()
	secure := grpc.WithTransportCredentials(credentials.NewTLS(config))
	f := newFleet(t, exclusive(), secure)
	const keys = 40
	want := func(i int, age string) string { return strconv.Itoa(i) + age + strings.Repeat("x", 200<<10) }
	write := func(i int, age string) {
		_, err := invoke(ringgrpc.Write(f.ctx, strconv.Itoa(i)), f.conn, want(i, age))
		assert.NoError(t, err)
	}
	// What is written after the export can reach the new owner only by being forwarded.
	var rewritten sync.Map
	rewrite := func(_ context.Context, spans ring.Spans) {
		for i := 0; i < keys; i += 2 {
			if spans.Contains(f.client.Ring().Hash(strconv.Itoa(i))) {
				write(i, "new")
				rewritten.Store(i, true)
			}
		}
	}
	f.adjust = func(c *ringgrpc.Config) {
		c.ServerOptions = []grpc.ServerOption{grpc.Creds(credentials.NewTLS(config))}
		c.DialOptions = []grpc.DialOption{secure}
		c.Node.Store = hookedStore{Store: c.Node.Store, afterExport: rewrite}
	}
	f.join("a")
	for i := range keys {
		write(i, "old")
	}
	f.join("b")

	moved := map[string]int{}
	for i := range keys {
		age := "old"
		if _, is := rewritten.Load(i); is {
			age = "new"
		}
		value, err := invoke(ringgrpc.Read(f.ctx, strconv.Itoa(i)), f.conn, "")
		require.NoError(t, err)
		require.True(t, value == want(i, age), "key %d has %.10q", i, value)
		if f.ticket(strconv.Itoa(i), guard.Read).Node == "b" {
			moved[age]++
		}
	}
	assert.Len(t, moved, 2, "both copied and forwarded keys have moved")

	_, err := invoke(ringgrpc.WithTicket(f.ctx, f.ticket("0", guard.Read)), f.newConn(), "")
	assert.True(t, isRefusal(err), "without TLS: %v", err)
}

func TestAReplicaCatchesUpOverGRPC(t *testing.T) {
	f := newFleet(t, change.Settings{Replicas: 3})
	f.join("a")
	f.join("b")
	dir, storage := t.TempDir(), new(records.Memory)
	require.NoError(t, f.start("c", dir, storage).Close())
	quorum, err := call.NewQuorum(f.client, call.Replica[string]{
		Get: func(ctx context.Context, ticket guard.Ticket) (string, guard.Stamp, error) {
			_, err := invoke(ringgrpc.WithTicket(ctx, ticket), f.conn, "")
			return "", guard.Stamp{}, err // the key is written only once
		},
		Put: func(ctx context.Context, ticket guard.Ticket, value string, _ guard.Stamp) error {
			_, err := invoke(ringgrpc.WithTicket(ctx, ticket), f.conn, value)
			return err
		},
	})
	require.NoError(t, err)
	_, err = quorum.Write(f.ctx, "missed", "value")
	require.NoError(t, err)
	require.NoError(t, quorum.Close())

	f.start("c", dir, storage)
	f.eventually("c has the write", func() bool {
		record, _ := storage.Get(f.ctx, records.Position{Hash: f.client.Ring().Hash("missed"), Key: []byte("missed")})
		return string(record.Value) == "value"
	})
}

// countedConn is one of a number of open connections.
type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestOneConnectionIsKeptForEachNodeUntilItLeaves(t *testing.T) {
	var dialled, open atomic.Int64
	f := newFleet(t, exclusive(), grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		dialled.Add(1)
		open.Add(1)
		return countedConn{Conn: conn, closed: sync.OnceFunc(func() { open.Add(-1) })}, err
	}))
	a, b := f.join("a"), f.join("b")
	for _, m := range []*member{a, b, a, b} {
		owner, err := invoke(ringgrpc.Write(f.ctx, f.keyOf(m)), f.conn, "")
		require.NoError(t, err)
		require.Equal(t, m.id, owner)
	}
	assert.EqualValues(t, 2, dialled.Load())

	require.NoError(t, b.Leave(f.ctx)) // it goes on listening
	f.eventually("the connection to b is closed", func() bool { return open.Load() == 1 })
	require.NoError(t, f.conn.Close())
	f.eventually("all are closed", func() bool { return open.Load() == 0 })
}

func TestRestartsLeaveNoWriteInDoubt(t *testing.T) {
	f := newFleet(t, exclusive())
	var stored, acknowledged atomic.Int64
	f.unary = func(context.Context, *member, string) (string, error) {
		stored.Add(1)
		return "", nil
	}
	dir, storage := t.TempDir(), new(records.Memory)
	a := f.start("a", dir, storage)
	var stop atomic.Bool
	var writers errgroup.Group
	for range 4 {
		writers.Go(func() error {
			for !stop.Load() {
				// With a ticket of their own, these keep sending while the server stops.
				_, err := invoke(ringgrpc.WithTicket(f.ctx, f.ticket("k", guard.Write)), f.conn, "")
				if err == nil {
					acknowledged.Add(1)
				} else if !isRefusal(err) {
					return err
				}
			}
			return nil
		})
	}
	for range 2 {
		f.eventually("writes are served", func() bool { return a.handled.Load() > 20 })
		assert.NoError(t, a.Close())
		a = f.start("a", dir, storage)
	}
	stop.Store(true)
	require.NoError(t, writers.Wait())
	assert.Equal(t, stored.Load(), acknowledged.Load())
}

func TestOnlyWhatIsNamedAsUnguardedNeedsNoTicket(t *testing.T) {
	f := newFleet(t, exclusive())
	f.adjust = func(c *ringgrpc.Config) { c.Unguarded = []string{unaryMethod} }
	f.unary = func(ctx context.Context, _ *member, _ string) (string, error) {
		return strconv.FormatBool(ringgrpc.RequestOf(ctx) != nil), nil
	}
	a := f.join("a")
	options := append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, ringgrpc.DialOptions()...)
	own, err := grpc.NewClient(a.Addr, options...)
	require.NoError(t, err)
	defer own.Close()

	guarded, err := invoke(f.ctx, own, "")
	require.NoError(t, err)
	assert.Equal(t, "false", guarded)
	guarded, err = invoke(ringgrpc.WithTicket(f.ctx, f.ticket("k", guard.Read)), own, "")
	require.NoError(t, err)
	assert.Equal(t, "true", guarded)

	stream, err := own.NewStream(f.ctx, &grpc.StreamDesc{ServerStreams: true}, streamMethod)
	require.NoError(t, err)
	_, err = receive(stream)
	assert.ErrorContains(t, err, "needs one ringward-ticket")
}
