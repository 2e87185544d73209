package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
)

func (s *server) healthRoutes() {
	health := func() wire.Health {
		return wire.Health{Status: "ok", Leader: s.coordinator.Leading(), StoreFull: s.whyFull()}
	}
	handle(s, route{http.MethodGet, "/healthz", access.Anyone, "health", "The process is up"},
		func(context.Context, *struct{}) (*reply[wire.Health], error) { return answer(health(), nil) })
	handle(s, route{http.MethodGet, "/readyz", access.Anyone, "ready", "The coordinator is in touch with etcd and able to serve"},
		func(context.Context, *struct{}) (*reply[wire.Health], error) {
			return answer(health(), s.coordinator.Ready())
		})
}

// whyFull is empty while the store has room.
func (s *server) whyFull() string {
	if err := s.coordinator.Full(); err != nil {
		return err.Error()
	}
	return ""
}
