package coordinator

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/transition"
)

func TestAKeyIsTooHotByWhatOneOwnerServesOfIt(t *testing.T) {
	// Four nodes hold two partitions twice, and all load is 100, so 25 is fair.
	describeKey := func(handoff ring.Handoff, rate float64) traffic.Load {
		settings := ring.Defaults()
		settings.Handoff, settings.Partitions, settings.Replicas = handoff, 2, 2
		delta := ring.Delta{Name: "r", UID: "uid", Epoch: 1, Phase: ring.Stable, Settings: &settings, Ranges: []ring.Range{
			{Span: ring.PartitionSpan(0, 2), Owners: []string{"a", "b"}},
			{Span: ring.PartitionSpan(1, 2), Owners: []string{"c", "d"}},
		}}
		for _, id := range []string{"a", "b", "c", "d"} {
			delta.Nodes = append(delta.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active, Up: true})
		}
		r, err := ring.Build(&delta)
		require.NoError(t, err)
		reports := []*transition.LoadReport{pack(&traffic.LoadReport{
			Partitions: []traffic.PartitionRate{{Partition: 0, Rate: 60}, {Partition: 1, Rate: 40}},
			Keys:       []traffic.KeyRate{{Hash: new(ring.Token(1)), Rate: rate}},
		}, r)}
		return describe(r, reports, transition.SumLoad(reports, 2))
	}
	shared, timed := describeKey(ring.Shared, 40), describeKey(ring.Timed, 40)
	assert.Equal(t, traffic.NodeLoad{ID: "b", Rate: 30, Fair: 25}, shared.Nodes[1])
	assert.Equal(t, traffic.NodeLoad{ID: "b", Rate: 0, Fair: 25}, timed.Nodes[1])
	assert.False(t, shared.Keys[0].TooHot)
	assert.True(t, timed.Keys[0].TooHot)
	assert.True(t, describeKey(ring.Shared, 51).Keys[0].TooHot)
}
