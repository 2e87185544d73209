package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/transition"
)

func (s *server) ringRoutes() {
	handle(s, route{
		id: "list-rings", method: http.MethodGet, path: "/v1/rings", role: access.Reader,
		summary: "List the rings that the caller may read",
	}, s.listRings)
	handle(s, route{
		id: "put-ring", method: http.MethodPut, path: ringPath, role: access.Operator,
		summary: "Create a ring (201), or change its settings (200)",
	}, s.putRing, http.StatusCreated)
	handle(s, route{
		id: "get-ring", method: http.MethodGet, path: ringPath, role: access.Reader,
		summary: "Read a ring",
	}, s.getRing)
	handle(s, route{
		id: "delete-ring", method: http.MethodDelete, path: ringPath, role: access.Operator,
		summary: "Delete a ring and its history",
	}, s.deleteRing)
}

var ringView = coordinator.View[wire.Ring]{Name: "ring", Of: wire.RingOf}

func (s *server) listRings(ctx context.Context, _ *struct{}) (*reply[wire.Rings], error) {
	rings, damaged, err := ringView.ReadAll(ctx, s.coordinator, credentialOf(ctx).Covers)
	for i := range rings {
		s.addLatest(&rings[i])
	}
	list := wire.Rings{Rings: rings}
	for _, damage := range damaged {
		list.Damaged = append(list.Damaged, wire.DamagedRing{Name: damage.Ring, Error: damage.Error()})
	}
	return answer(list, err)
}

type putRingInput struct {
	InRing
	CreateOnly bool `query:"create_only" doc:"Answer 409 if the ring exists, and leave it as it is."`
	Body       *change.Settings
}

func (s *server) putRing(ctx context.Context, in *putRingInput) (*statusReply[wire.Ring], error) {
	if in.CreateOnly {
		return s.createRing(ctx, in)
	}
	r, created, err := s.coordinator.PutRing(ctx, in.Ring, orZero(in.Body), credentialOf(ctx).Name)
	if err != nil {
		return nil, err
	}
	if created {
		return &statusReply[wire.Ring]{http.StatusCreated, s.describePresent(r)}, nil
	}
	return &statusReply[wire.Ring]{http.StatusOK, s.describePresent(r)}, nil
}

func (s *server) createRing(ctx context.Context, in *putRingInput) (*statusReply[wire.Ring], error) {
	r, err := s.coordinator.CreateRing(ctx, in.Ring, orZero(in.Body), credentialOf(ctx).Name)
	if err != nil {
		return nil, err
	}
	return &statusReply[wire.Ring]{http.StatusCreated, s.describePresent(r)}, nil
}

// describePresent describes a ring's present epoch.
func (s *server) describePresent(present *ring.Ring) wire.Ring {
	r := wire.RingOf(present)
	s.addLatest(&r)
	return r
}

// addLatest is addState for a ring that has just been read without its state.
func (s *server) addLatest(r *wire.Ring) {
	state := s.coordinator.LatestState(r.Name)
	if state == nil {
		r.Report = health.Report{Unavailable: 1, Degraded: 1, Availability: "The ring has just been deleted, or cannot be read."}
		return
	}
	s.addState(r, state)
}

// addState adds what is known of a ring's present beside its epoch.
func (s *server) addState(r *wire.Ring, state *transition.State) {
	r.Pace = state.Pace()
	r.Nodes = withCordons(r.Nodes, state.CordonsInForce())
	r.Report = s.coordinator.Availability(state)
}

func (s *server) getRing(ctx context.Context, in *InRing) (*reply[wire.Ring], error) {
	state, err := s.coordinator.State(ctx, in.Ring)
	if err != nil {
		return nil, err
	}
	r, err := ringView.ReadPresent(ctx, s.coordinator, state.Ring)
	if err != nil {
		return nil, err
	}
	s.addState(&r, state)
	r.Exceptions = s.exceptionsOf(state)
	r.Ahead = state.Ahead()
	r.StoreFull = s.whyFull()
	return answer(r, nil)
}

type deleteRingInput struct {
	InRing
	Force bool `query:"force" doc:"Delete a ring that still has members, or is damaged."`
}

func (s *server) deleteRing(ctx context.Context, in *deleteRingInput) (*struct{}, error) {
	return &struct{}{}, s.coordinator.DeleteRing(ctx, in.Ring, coordinator.DeleteOptions{Force: in.Force}, credentialOf(ctx).Name)
}
