package api

import (
	"context"
	"net/http"
	"strconv"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/lease"
)

const leasePath = nodePath + "/lease/{lease}"

func (s *server) leaseRoutes() {
	handle(s, route{http.MethodPost, nodePath + "/lease", access.Node, "grant-lease", "Get a lease; 423 while the node's last one lasts"}, s.grant)
	handle(s, route{http.MethodPut, leasePath, access.Node, "renew-lease", "Renew a lease, report, and read the node's duties; 410 once it has ended"}, s.renew)
	handle(s, route{http.MethodDelete, leasePath, access.Node, "release-lease", "Release a lease, once the node has stopped serving"}, s.release)
}

// AtLease names a lease in a path.
type AtLease struct {
	AtNode
	// An id has up to 19 digits, which a JavaScript number would round.
	Lease string `path:"lease" pattern:"^[0-9]+$" doc:"As the grant gave it."`
}

func (at AtLease) id() (int64, error) {
	id, err := strconv.ParseInt(at.Lease, 10, 64)
	if err != nil {
		return 0, refusal.Invalid.Errorf("%.40s is too large to be a lease: send the text that the grant gave", at.Lease)
	}
	return id, nil
}

func leaseReply(t coordinator.LeaseStatus, err error) (*reply[wire.Lease], error) {
	return answer(wire.Lease{
		ID: strconv.FormatInt(t.Lease.ID, 10), UID: t.UID, TTL: t.Lease.TTL, Revision: t.Lease.Revision,
		Tag: t.Tag, Unchanged: t.Unchanged, Duties: t.Duties,
	}, err)
}

func (s *server) grant(ctx context.Context, in *struct {
	AtNode
	Waiting
	Body lease.Claim
},
) (*reply[wire.Lease], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	return leaseReply(s.coordinator.Grant(ctx, in.Ring, in.Node, in.Body, wait))
}

func (s *server) renew(ctx context.Context, in *struct {
	AtLease
	Waiting
	Seen  string `query:"seen" doc:"The tag of the duties that the node has. With wait, the reply is held until there are others, for at most a third of the lease's ttl."`
	Brief bool   `query:"brief" doc:"Leave out serve, clear and copy, for a node that works them out from the ring."`
	Body  *lease.Report
},
) (*reply[wire.Lease], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	id, err := in.id()
	if err != nil {
		return nil, err
	}
	return leaseReply(s.coordinator.Renew(ctx, in.Ring, in.Node, coordinator.Renewal{Lease: id, Report: orZero(in.Body), Seen: in.Seen, Wait: wait, Brief: in.Brief}))
}

func (s *server) release(ctx context.Context, in *AtLease) (*struct{}, error) {
	id, err := in.id()
	if err != nil {
		return nil, err
	}
	return &struct{}{}, s.coordinator.Release(ctx, in.Ring, in.Node, id)
}
