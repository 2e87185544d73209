package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/ring/health"
)

func (s *server) availabilityRoutes() {
	handle(s, route{
		id: "get-availability", method: http.MethodGet, path: ringPath + "/availability", role: access.Reader,
		summary: "Say how much of a ring is served, what is wrong, and what to do",
	}, s.getAvailability)
	handle(s, route{
		id: "get-stoppable", method: http.MethodGet, path: ringPath + "/stoppable", role: access.Reader,
		summary: "Ask whether nodes can all stop now with every key still served; with wait, hold the reply until they can",
	}, s.getStoppable)
}

func (s *server) getAvailability(ctx context.Context, in *InRing) (*reply[health.Report], error) {
	state, err := s.coordinator.State(ctx, in.Ring)
	if err != nil {
		return nil, err
	}
	return answer(s.coordinator.Availability(state), nil)
}

type stoppableInput struct {
	InRing
	Waiting
	Nodes []string `query:"node,explode" doc:"A node's id. Repeat it for each node that is to stop."`
	Zone  string   `query:"zone" doc:"All members in this zone, in place of node."`
}

func (s *server) getStoppable(ctx context.Context, in *stoppableInput) (*reply[health.Verdict], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	return answer(s.coordinator.Stoppable(ctx, in.Ring, health.Stop{Nodes: in.Nodes, Zone: in.Zone}, wait))
}
