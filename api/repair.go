package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/change"
)

const repairPath = ringPath + "/repair"

func (s *server) repairRoutes() {
	handle(s, route{
		id: "start-repair", method: http.MethodPost, path: repairPath, role: access.Operator,
		summary: "Have the replicas of a shared ring compared, and merged where they differ",
	}, s.startRepair, http.StatusAccepted)
	handle(s, route{
		id: "get-repair", method: http.MethodGet, path: repairPath, role: access.Reader,
		summary: "Read the ring's latest repair",
	}, s.getRepair)
	handle(s, route{
		id: "abort-repair", method: http.MethodPost, path: repairPath + "/abort", role: access.Operator,
		summary: "Stop the repair that is running",
	}, s.abortRepair)
}

type startRepairInput struct {
	InRing
	Waiting
	Body *wire.RepairRequest
}

func (s *server) startRepair(ctx context.Context, in *startRepairInput) (*statusReply[change.Repair], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	repair, err := s.coordinator.StartRepair(ctx, in.Ring, orZero(in.Body).Of, credentialOf(ctx).Name, wait)
	if repair.State == change.RepairRunning {
		return &statusReply[change.Repair]{http.StatusAccepted, repair}, err
	}
	return &statusReply[change.Repair]{http.StatusOK, repair}, err
}

type getRepairInput struct {
	InRing
	Waiting
}

func (s *server) getRepair(ctx context.Context, in *getRepairInput) (*reply[change.Repair], error) {
	wait, err := in.duration()
	if err != nil {
		return nil, err
	}
	return answer(s.coordinator.LastRepair(ctx, in.Ring, wait))
}

func (s *server) abortRepair(ctx context.Context, in *InRing) (*reply[change.Repair], error) {
	return answer(s.coordinator.AbortRepair(ctx, in.Ring))
}
