package balance_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/transition/balance"
)

func TestAKeyIsTooHotByWhatOneOwnerServesOfIt(t *testing.T) {
	// Four nodes hold two partitions twice, and all load is 100, so 25 is fair.
	describeKey := func(handoff ring.Handoff, rate float64) traffic.Load {
		r := ringOf(t, handoff, [][]string{{"a", "b"}, {"c", "d"}})
		report, err := balance.NewReport(traffic.LoadReport{
			Reporter:   "client",
			Partitions: []traffic.PartitionRate{{Partition: 0, Rate: 60}, {Partition: 1, Rate: 40}},
			Keys:       []traffic.KeyRate{{Hash: new(ring.Token(1)), Rate: rate}},
		}, r)
		require.NoError(t, err)
		reports := []*balance.Report{report}
		return balance.Describe(r, reports, balance.Sum(reports, 2))
	}
	shared, timed := describeKey(ring.Shared, 40), describeKey(ring.Timed, 40)
	assert.Equal(t, traffic.NodeLoad{ID: "b", Rate: 30, Fair: 25}, shared.Nodes[1])
	assert.Equal(t, traffic.NodeLoad{ID: "b", Rate: 0, Fair: 25}, timed.Nodes[1])
	assert.False(t, shared.Keys[0].TooHot)
	assert.True(t, timed.Keys[0].TooHot)
	assert.True(t, describeKey(ring.Shared, 51).Keys[0].TooHot)
}
