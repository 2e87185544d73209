package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
)

const clusterPath = "/v1/cluster"

func (s *server) clusterRoutes() {
	handle(s, route{
		id: "get-cluster", method: http.MethodGet, path: clusterPath, role: access.Reader,
		summary: "The coordinators, and how many more may be lost; answered also without a quorum",
	}, s.getCluster)
}

func (s *server) getCluster(context.Context, *struct{}) (*reply[wire.Cluster], error) {
	return answer(s.coordinator.Cluster(), nil)
}
