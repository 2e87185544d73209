package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
)

func (s *server) healthRoutes() {
	handle(s, route{
		id: "health", method: http.MethodGet, path: "/healthz", role: access.Anyone,
		summary: "The process is up",
	}, s.healthz)
	handle(s, route{
		id: "ready", method: http.MethodGet, path: "/readyz", role: access.Anyone,
		summary: "The coordinator is in touch with etcd and able to serve",
	}, s.readyz)
}

func (s *server) healthz(context.Context, *struct{}) (*reply[wire.Health], error) {
	return answer(wire.Health{Status: "ok", Leader: s.coordinator.Leading(), StoreFull: s.whyFull()}, nil)
}

func (s *server) readyz(ctx context.Context, in *struct{}) (*reply[wire.Health], error) {
	if err := s.coordinator.Ready(); err != nil {
		return nil, err
	}
	return s.healthz(ctx, in)
}

// whyFull is empty while the store has room.
func (s *server) whyFull() string {
	if err := s.coordinator.Full(); err != nil {
		return err.Error()
	}
	return ""
}
