package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/transition"
)

func (s *server) availabilityRoutes() {
	handle(s, route{
		id: "get-availability", method: http.MethodGet, path: ringPath + "/availability", role: access.Reader,
		summary: "Say how much of a ring is served, what is wrong, what to do, and which nodes run outside it",
	}, s.getAvailability)
	handle(s, route{
		id: "get-stoppable", method: http.MethodGet, path: ringPath + "/stoppable", role: access.Reader,
		summary: "Ask whether nodes can all stop now with every key still served; with wait, hold the reply until they can",
	}, s.getStoppable)
}

func (s *server) getAvailability(ctx context.Context, in *InRing) (*reply[wire.Condition], error) {
	state, err := s.coordinator.State(ctx, in.Ring)
	if err != nil {
		return nil, err
	}
	return answer(wire.Condition{Report: s.coordinator.Availability(state), Exceptions: s.exceptionsOf(state)}, nil)
}

func (s *server) exceptionsOf(state *transition.State) wire.Exceptions {
	var ids []string
	for id := range state.Leases {
		if _, isMember := state.Ring.Node(id); !isMember {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	listed := min(len(ids), wire.MaxOutsiders)
	exceptions := wire.Exceptions{Hold: state.WhyHeld(), MoreOutside: len(ids) - listed, HeldBack: state.HeldBack}
	for _, id := range ids[:listed] {
		standing, _ := state.Standing(id, state.Leases[id].Claim)
		exceptions.Outside = append(exceptions.Outside, wire.Outsider{ID: id, Standing: standing, Why: state.WhyOutside(id)})
	}
	repair := s.coordinator.LatestRepair(state.Ring.Name())
	exceptions.LastRepair = wire.RepairSummary{ID: repair.ID, State: repair.State, Done: repair.Done}
	if keeper := s.coordinator.Backups(); keeper != nil {
		exceptions.BackupProblem = keeper.Status().Problem
	}
	return exceptions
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
