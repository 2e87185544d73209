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
	handle(s, route{
		id: "grant-lease", method: http.MethodPost, path: nodePath + "/lease", role: access.Node,
		summary: "Get a lease; 423 while the node's last one lasts",
	}, s.grant)
	handle(s, route{
		id: "renew-lease", method: http.MethodPut, path: leasePath, role: access.Node,
		summary: "Renew a lease, report, and read the node's duties; 410 once it has ended",
	}, s.renew)
	handle(s, route{
		id: "release-lease", method: http.MethodDelete, path: leasePath, role: access.Node,
		summary: "Release a lease, once the node has stopped serving",
	}, s.release)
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

func leaseReply(status coordinator.LeaseStatus, err error) (*reply[wire.Lease], error) {
	return answer(wire.Lease{
		ID:        strconv.FormatInt(status.Lease.ID, 10),
		UID:       status.UID,
		TTL:       status.Lease.TTL,
		Revision:  status.Lease.Revision,
		Tag:       status.Tag,
		Unchanged: status.Unchanged,
		Duties:    status.Duties,
		Pace:      status.Pace,
	}, err)
}

type grantInput struct {
	AtNode
	Waiting
	Body lease.Claim
}

func (s *server) grant(ctx context.Context, in *grantInput) (*reply[wire.Lease], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	return leaseReply(s.coordinator.Grant(ctx, in.Ring, in.Node, in.Body, wait))
}

type renewInput struct {
	AtLease
	Waiting
	Seen  string `query:"seen" doc:"The tag of the duties that the node has. With wait, the reply is held until there are others, for at most a third of the lease's ttl."`
	Brief bool   `query:"brief" doc:"Leave out serve, clear and copy, for a node that works them out from the ring."`
	Body  *lease.Report
}

func (s *server) renew(ctx context.Context, in *renewInput) (*reply[wire.Lease], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	id, err := in.id()
	if err != nil {
		return nil, err
	}
	renewal := coordinator.Renewal{Lease: id, Report: orZero(in.Body), Seen: in.Seen, Wait: wait, Brief: in.Brief}
	return leaseReply(s.coordinator.Renew(ctx, in.Ring, in.Node, renewal))
}

func (s *server) release(ctx context.Context, in *AtLease) (*struct{}, error) {
	id, err := in.id()
	if err != nil {
		return nil, err
	}
	return &struct{}{}, s.coordinator.Release(ctx, in.Ring, in.Node, id)
}
