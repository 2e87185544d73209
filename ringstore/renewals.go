package ringstore

import (
	"context"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// maxRenewals is how many renewals one coordinator has under way at once.
const maxRenewals = 64

// renewals keeps streams to an external etcd open from one renewal to the next.
// etcd's client would open one for each, and logs in again for every stream,
// which costs etcd a password hash and a write to disk.
type renewals struct {
	turns chan struct{}

	mu   sync.Mutex
	open map[*renewalStream]bool // true while idle
}

type renewalStream struct {
	etcdserverpb.Lease_LeaseKeepAliveClient
	life  context.Context
	close context.CancelFunc
}

func (r *renewals) init() {
	r.turns, r.open = make(chan struct{}, maxRenewals), map[*renewalStream]bool{}
}

func (r *renewals) renew(ctx context.Context, etcd *clientv3.Client, id int64) error {
	select {
	case r.turns <- struct{}{}:
		defer func() { <-r.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for failures := 0; ; {
		stream := r.take(etcd.Ctx())
		fresh := stream.Lease_LeaseKeepAliveClient == nil
		stop := context.AfterFunc(ctx, stream.close)
		ttl, err := stream.renew(etcd, id)
		if r.give(stream, stop() && err == nil); err == nil && ttl <= 0 {
			return rpctypes.ErrLeaseNotFound
		}
		// An old stream may have outlived its member or its login.
		if fresh {
			failures++
		}
		if err == nil || ctx.Err() != nil || failures > 1 {
			return clientv3.ContextError(ctx, err)
		}
	}
}

func (s *renewalStream) renew(etcd *clientv3.Client, id int64) (ttl int64, err error) {
	if s.Lease_LeaseKeepAliveClient == nil {
		s.Lease_LeaseKeepAliveClient, err = etcdserverpb.NewLeaseClient(etcd.ActiveConnection()).LeaseKeepAlive(s.life, grpc.WaitForReady(true))
		if err != nil {
			return 0, err
		}
	}
	_ = s.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: id}) // Recv gives the reason for a failure
	reply, err := s.Recv()
	return reply.GetTTL(), err
}

func (r *renewals) take(life context.Context) *renewalStream {
	r.mu.Lock()
	defer r.mu.Unlock()
	for stream, idle := range r.open {
		if idle {
			r.open[stream] = false
			return stream
		}
	}
	stream := new(renewalStream)
	stream.life, stream.close = context.WithCancel(life)
	r.open[stream] = false
	return stream
}

func (r *renewals) give(stream *renewalStream, sound bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[stream] = true; !sound {
		stream.close()
		delete(r.open, stream)
	}
}

// reset breaks every stream, so that renewals under way start again elsewhere.
func (r *renewals) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for stream := range r.open {
		stream.close()
	}
}
