package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring/change"
)

func (s *server) ringRoutes() {
	handle(s, route{http.MethodGet, "/v1/rings", access.Reader, "list-rings", "List the rings that the caller may read"}, s.listRings)
	handle(s, route{http.MethodPut, ringPath, access.Operator, "put-ring", "Create a ring (201), or change its settings (200)"}, s.putRing, http.StatusCreated)
	handle(s, route{http.MethodGet, ringPath, access.Reader, "get-ring", "Read a ring"}, s.getRing)
	handle(s, route{http.MethodDelete, ringPath, access.Operator, "delete-ring", "Delete a ring and its history"}, s.deleteRing)
}

func (s *server) listRings(ctx context.Context, _ *struct{}) (*reply[wire.Rings], error) {
	rings, damaged, err := ringView.ReadAll(ctx, s.coordinator, func(name string) bool { return covers(ctx, name) })
	list := wire.Rings{Rings: rings}
	for _, damage := range damaged {
		list.Damaged = append(list.Damaged, wire.DamagedRing{Name: damage.Ring, Error: damage.Error()})
	}
	return answer(list, err)
}

func (s *server) putRing(ctx context.Context, in *struct {
	InRing
	Body *change.Settings
},
) (*statusReply[wire.Ring], error) {
	r, created, err := s.coordinator.PutRing(ctx, in.Ring, orZero(in.Body), caller(ctx))
	if err != nil {
		return nil, err
	}
	if created {
		return &statusReply[wire.Ring]{http.StatusCreated, wire.RingOf(r)}, nil
	}
	return &statusReply[wire.Ring]{http.StatusOK, wire.RingOf(r)}, nil
}

func orZero[T any](body *T) (value T) {
	if body != nil {
		value = *body
	}
	return value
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
	r.Ahead, r.StoreFull = state.Ahead(), s.whyFull()
	return answer(r, nil)
}

func (s *server) deleteRing(ctx context.Context, in *struct {
	InRing
	Force bool `query:"force" doc:"Delete a ring that still has members, or is damaged."`
},
) (*struct{}, error) {
	return &struct{}{}, s.coordinator.DeleteRing(ctx, in.Ring, coordinator.DeleteOptions{Force: in.Force}, caller(ctx))
}
