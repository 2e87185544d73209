// Package ringgrpc puts a gRPC service on a ring. Start runs a node whose one port has
// the service behind the guard, and the calls between nodes. A Conn routes the calls of
// a generated client by key:
//
//	conn, err := ringgrpc.NewConn(c)
//	count, err := pb.NewTallyClient(conn).Add(ringgrpc.Write(ctx, key), request)
//
// An error is a *guard.Refusal only if the call had no effect, and wraps guard.ErrUnknown
// if it may have had one. The package checks no credentials: that is for the options
// that it is given. No other package under client links gRPC.
package ringgrpc

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
)

var errNoRoute = errors.New("the call has no key: give it a context from ringgrpc.Read, Write or WithTicket")

// Conn stands for all nodes of a ring, wherever a generated client takes a connection.
// It keeps one connection to each node that it has called, and closes that when the
// node leaves or goes down. It is safe for concurrent use.
type Conn struct {
	client *client.Client
	pool   *pool
	stop   context.CancelFunc
	tasks  sync.WaitGroup
}

// NewConn returns a Conn for the ring that a client follows. It uses no TLS unless an
// option gives it credentials.
func NewConn(c *client.Client, options ...grpc.DialOption) (*Conn, error) {
	p, err := newPool(options)
	if err != nil {
		return nil, err
	}
	return startConn(c, p), nil
}

func startConn(c *client.Client, p *pool) *Conn {
	ctx, stop := context.WithCancel(context.Background())
	conn := &Conn{client: c, pool: p, stop: stop}
	conn.tasks.Go(func() { p.follow(ctx, c) })
	return conn
}

// Close ends all calls and connections. It leaves the client open.
func (c *Conn) Close() error {
	c.stop()
	c.tasks.Wait()
	c.pool.close()
	return nil
}

// send calls attempt as the context's route says.
func (c *Conn) send(ctx context.Context, attempt func(context.Context, guard.Ticket) error) error {
	r := routeOf(ctx)
	switch {
	case r.ticket != nil:
		return attempt(ctx, *r.ticket)
	case r.op != 0:
		return call.Owner(ctx, c.client, r.key, r.op, attempt)
	}
	return errNoRoute
}

// Invoke implements grpc.ClientConnInterface.
func (c *Conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return c.send(ctx, func(ctx context.Context, ticket guard.Ticket) error {
		conn, release, err := c.pool.take(ticket.Addr)
		if err != nil {
			return err
		}
		defer release()
		return conn.Invoke(WithTicket(ctx, ticket), method, request, reply, options...)
	})
}

// NewStream implements grpc.ClientConnInterface. It returns once a node has admitted the
// stream, which then stays with that node: see ErrInterrupted. call.Timeout bounds only
// the opening.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	err = c.send(ctx, func(opening context.Context, ticket guard.Ticket) (err error) {
		streamCtx, cancel := context.WithCancel(WithTicket(ctx, ticket))
		stop := context.AfterFunc(opening, cancel)
		defer stop()
		stream, err = c.pool.newStream(streamCtx, cancel, ticket.Addr, desc, method, options...)
		return err
	})
	return stream, err
}
