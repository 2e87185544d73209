package ringgrpc

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

// pingAfter is how long a connection with calls may be silent before it is probed, and
// then again before it is closed. It is the least that gRPC allows.
const pingAfter = 10 * time.Second

// pool keeps one connection for each address, until that address has left the ring.
type pool struct {
	options []grpc.DialOption
	// closing runs each Close, which can take seconds if the other end does not read.
	closing sync.WaitGroup

	mu    sync.Mutex
	conns map[string]*pooled // nil once closed
	// members says for each member's address whether it is up. It is nil until follow runs.
	members map[string]bool
}

type pooled struct {
	*grpc.ClientConn
	addr  string
	calls int
}

func newPool(options []grpc.DialOption) (*pool, error) {
	defaults := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingAfter}),
		// By default gRPC waits up to two minutes to try again, and fails calls meanwhile.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 2, Jitter: 0.25, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: pingAfter,
		}),
	}
	p := &pool{options: slices.Concat(defaults, options, DialOptions()), conns: map[string]*pooled{}}
	// This checks the options. Nothing is dialled before a call.
	trial, err := p.newConn("unused.invalid:1")
	if err != nil {
		return nil, err
	}
	return p, trial.Close()
}

// newConn has the name resolved at each attempt to connect, since a node may move.
func (p *pool) newConn(addr string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, p.options...)
}

// take returns the connection to an address. Call release, once or more, when the call has ended.
func (p *pool) take(addr string) (_ *grpc.ClientConn, release func(), _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, nil, client.ErrClosed
	}
	conn := p.conns[addr]
	if conn == nil {
		opened, err := p.newConn(addr)
		if err != nil {
			return nil, nil, err
		}
		conn = &pooled{ClientConn: opened, addr: addr}
		p.conns[addr] = conn
	}
	conn.calls++
	return conn.ClientConn, sync.OnceFunc(func() { p.release(conn) }), nil
}

func (p *pool) release(conn *pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn.calls--
	_, isMember := p.members[conn.addr]
	if p.members != nil && !isMember {
		p.closeIfUnused(conn)
	}
}

// closeIfUnused needs the lock. A call that runs is never cut off, which would leave it in doubt.
func (p *pool) closeIfUnused(conn *pooled) {
	if conn.calls == 0 && p.conns[conn.addr] == conn {
		delete(p.conns, conn.addr)
		p.closing.Go(func() { _ = conn.Close() })
	}
}

// follow closes the connections to nodes that leave or go down, until ctx ends.
func (p *pool) follow(ctx context.Context, c *client.Client) {
	for r := range c.Watch(ctx) {
		p.keepOnly(r.Nodes())
	}
}

func (p *pool) keepOnly(nodes []ring.Node) {
	members := make(map[string]bool, len(nodes))
	for _, n := range nodes {
		members[n.Addr] = members[n.Addr] || n.Up
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = members
	for addr, conn := range p.conns {
		if isUp := members[addr]; !isUp {
			p.closeIfUnused(conn)
		}
	}
}

// close also ends the calls that run.
func (p *pool) close() {
	p.mu.Lock()
	for _, conn := range p.conns {
		p.closing.Go(func() { _ = conn.Close() })
	}
	p.conns = nil
	p.mu.Unlock()
	p.closing.Wait()
}

// newStream opens a stream that keeps its connection open. It calls finished, once or
// more, when the stream has ended or has failed to open.
func (p *pool) newStream(ctx context.Context, finished func(), addr string, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, release, err := p.take(addr)
	if err != nil {
		finished()
		return nil, err
	}
	finish := func(error) {
		release()
		finished()
	}
	stream, err := conn.NewStream(ctx, desc, method, append([]grpc.CallOption{grpc.OnFinish(finish)}, options...)...)
	if err != nil {
		finish(err)
	}
	return stream, err
}
