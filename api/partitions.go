package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

func (s *server) partitionRoutes() {
	handle(s, route{
		id: "list-partitions", method: http.MethodGet, path: ringPath + "/partitions", role: access.Reader,
		summary: "List each node's partitions",
	}, s.listPartitions)
	handle(s, route{
		id: "get-partition", method: http.MethodGet, path: ringPath + "/partitions/{partition}", role: access.Reader,
		summary: "Route a partition, and get the key that stands for it",
	}, s.getPartition)
}

type listPartitionsInput struct {
	InRing
	When
	Node string `query:"node" doc:"Only this member."`
}

type partitionsOrError struct {
	wire.Partitions
	err error
}

var partitionsView = coordinator.View[partitionsOrError]{
	Name:        "partitions",
	HoldsRanges: true,
	Of: func(r *ring.Ring) partitionsOrError {
		nodes, err := r.PartitionsByNode()
		return partitionsOrError{wire.Partitions{Epoch: r.Epoch(), Count: r.NumPartitions(), Nodes: nodes}, err}
	},
}

func (s *server) listPartitions(ctx context.Context, in *listPartitionsInput) (*reply[wire.Partitions], error) {
	all, err := partitionsView.Read(ctx, s.coordinator, in.Ring, coordinator.When(in.When))
	if err != nil {
		return nil, err
	}
	if all.err != nil || in.Node == "" {
		return answer(all.Partitions, refusal.Invalid.Wrap(all.err))
	}
	partitions, member := all.Nodes[in.Node]
	if !member {
		return nil, refusal.NotFound.Errorf("ring %s has no node %.80q in epoch %d", in.Ring, in.Node, all.Epoch)
	}
	all.Nodes = map[string][]int{in.Node: partitions}
	return answer(all.Partitions, nil)
}

type getPartitionInput struct {
	InRing
	When
	Partition int `path:"partition"`
}

func (s *server) getPartition(ctx context.Context, in *getPartitionInput) (*reply[wire.Partition], error) {
	r, err := s.coordinator.RingAt(ctx, in.Ring, coordinator.When(in.When))
	if err != nil {
		return nil, err
	}
	key, err := r.PartitionKey(in.Partition)
	if err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	if _, ok := r.Owner(key); !ok {
		return nil, noMembers(r)
	}
	partition := wire.Partition{Partition: in.Partition, Span: ring.PartitionSpan(in.Partition, r.NumPartitions()), Key: key}
	// AppendRoute is the one place that says what a route has.
	err = json.Unmarshal(wire.AppendRoute(nil, r, r.Route(key)), &partition.Route)
	return answer(partition, err)
}
