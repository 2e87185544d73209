package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/ring/change"
)

func (s *server) pauseRoutes() {
	handle(s, route{
		id: "pause-ring", method: http.MethodPost, path: ringPath + "/pause", role: access.Operator,
		summary: "Start no new wave, except for repairs",
	}, s.setPaused(true), http.StatusAccepted)
	handle(s, route{
		id: "unpause-ring", method: http.MethodPost, path: ringPath + "/unpause", role: access.Operator,
		summary: "Let a paused ring start waves again",
	}, s.setPaused(false), http.StatusAccepted)
}

type pauseInput struct {
	InRing
	ChangeOptions
	WithReason
}

func (s *server) setPaused(paused bool) func(context.Context, *pauseInput) (*statusReply[outcome], error) {
	return func(ctx context.Context, in *pauseInput) (*statusReply[outcome], error) {
		batch := change.Pausing(paused)
		batch.Reason = in.Reason
		return s.submitOrPlan(ctx, in.Ring, in.ChangeOptions, batch)
	}
}
