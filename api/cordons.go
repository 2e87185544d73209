package api

import (
	"slices"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/transition"
)

// withCordons marks the cordoned nodes, in a copy, since other replies share the list.
func withCordons(nodes []wire.Node, cordons transition.Cordons) []wire.Node {
	if len(cordons) == 0 {
		return nodes
	}
	byID := make(map[string]transition.Cordon, len(cordons))
	for _, cordon := range cordons {
		byID[cordon.ID] = cordon
	}
	nodes = slices.Clone(nodes)
	for i := range nodes {
		cordon, cordoned := byID[nodes[i].ID]
		nodes[i].Cordoned = cordoned
		nodes[i].Drained = cordon.Drained && nodes[i].Share == 0
	}
	return nodes
}
