package ringstore

import (
	"context"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

const (
	// maxRenewals is how many renewals one coordinator has under way at once.
	maxRenewals = 64
	// maxNewStreams is on how many new streams one renewal is tried.
	maxNewStreams = 2
)

// renewalStreams is a pool of gRPC streams on which to renew timers in an external
// etcd. A timer is one of etcd's own leases: see timers.go. etcd's client would open
// a stream for each renewal, and logs in again for every stream, which costs etcd a
// password hash and a write to disk.
type renewalStreams struct {
	// slots is a semaphore.
	slots chan struct{}

	mu sync.Mutex
	// open has every stream that is open, in use or not.
	open map[*renewalStream]struct{}
}

type renewalStream struct {
	// rpc is nil until the stream's first renewal.
	rpc   etcdserverpb.Lease_LeaseKeepAliveClient
	ctx   context.Context
	close context.CancelFunc
	// idle says that no renewal is using the stream. The pool's mu guards it.
	idle bool
}

func (p *renewalStreams) init() {
	p.slots = make(chan struct{}, maxRenewals)
	p.open = map[*renewalStream]struct{}{}
}

func (p *renewalStreams) renew(ctx context.Context, etcd *clientv3.Client, timer clientv3.LeaseID) error {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// An old stream may have outlived its etcd member or its login, so only new ones count as tries.
	newStreams := 0
	for {
		stream := p.take(etcd.Ctx())
		if stream.rpc == nil {
			newStreams++
		}
		ttl, err := p.renewOn(ctx, stream, etcd, timer)
		switch {
		case err == nil && ttl <= 0:
			return rpctypes.ErrLeaseNotFound
		case err == nil:
			return nil
		case ctx.Err() != nil || newStreams >= maxNewStreams:
			return clientv3.ContextError(ctx, err)
		}
	}
}

// renewOn uses a stream that was taken, and then returns it to the pool if it still works.
func (p *renewalStreams) renewOn(ctx context.Context, stream *renewalStream, etcd *clientv3.Client, timer clientv3.LeaseID) (ttl int64, err error) {
	stop := context.AfterFunc(ctx, stream.close)
	ttl, err = stream.exchange(etcd, timer)
	stillOpen := stop()

	p.mu.Lock()
	defer p.mu.Unlock()
	if stillOpen && err == nil {
		stream.idle = true
	} else {
		stream.close()
		delete(p.open, stream)
	}
	return ttl, err
}

func (s *renewalStream) exchange(etcd *clientv3.Client, timer clientv3.LeaseID) (ttl int64, err error) {
	if s.rpc == nil {
		s.rpc, err = etcdserverpb.NewLeaseClient(etcd.ActiveConnection()).LeaseKeepAlive(s.ctx, grpc.WaitForReady(true))
		if err != nil {
			return 0, err
		}
	}
	_ = s.rpc.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(timer)}) // Recv gives the reason for a failure
	reply, err := s.rpc.Recv()
	return reply.GetTTL(), err
}

// take returns an idle stream, or else a new one that lasts no longer than ctx.
func (p *renewalStreams) take(ctx context.Context) *renewalStream {
	p.mu.Lock()
	defer p.mu.Unlock()
	for stream := range p.open {
		if stream.idle {
			stream.idle = false
			return stream
		}
	}
	stream := new(renewalStream)
	stream.ctx, stream.close = context.WithCancel(ctx)
	p.open[stream] = struct{}{}
	return stream
}

// closeAll breaks every stream, so that renewals under way start again. It is for
// when an etcd member has stopped answering, and is left out.
func (p *renewalStreams) closeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for stream := range p.open {
		stream.close()
	}
}
