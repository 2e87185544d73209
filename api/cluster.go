package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
)

const (
	clusterPath = "/v1/cluster"
	memberPath  = clusterPath + "/members/{peer}"
)

func (s *server) clusterRoutes() {
	handle(s, route{
		id: "get-cluster", method: http.MethodGet, path: clusterPath, role: access.Reader,
		summary: "The coordinators, and how many more may be lost; answered also without a quorum",
	}, s.getCluster)
	handle(s, route{
		id: "add-member", method: http.MethodPut, path: memberPath, role: access.Operator,
		summary: "Add a member to an embedded cluster; it votes once it has joined and caught up",
	}, s.addMember)
	handle(s, route{
		id: "remove-member", method: http.MethodDelete, path: memberPath, role: access.Operator,
		summary: "Remove a member from an embedded cluster for good, unless that would lose the quorum",
	}, s.removeMember)
}

func (s *server) getCluster(context.Context, *struct{}) (*reply[wire.Cluster], error) {
	return answer(s.coordinator.CheckCluster(), nil)
}

type memberInput struct {
	Peer string `path:"peer" doc:"The member's peer address, as HOST:PORT."`
}

func (s *server) addMember(ctx context.Context, in *memberInput) (*reply[wire.Cluster], error) {
	if err := credentialOf(ctx).CheckCluster(); err != nil {
		return nil, err
	}
	return answer(s.coordinator.AddMember(ctx, in.Peer))
}

func (s *server) removeMember(ctx context.Context, in *memberInput) (*struct{}, error) {
	if err := credentialOf(ctx).CheckCluster(); err != nil {
		return nil, err
	}
	return nil, s.coordinator.RemoveMember(ctx, in.Peer)
}
