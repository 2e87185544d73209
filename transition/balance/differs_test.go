package balance_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition/balance"
)

func TestALoadReportDiffersOnlyByMoreThanChance(t *testing.T) {
	const nodes, partitions = 5, 256
	owners := make([][]string, partitions)
	for p := range owners {
		owners[p] = []string{fmt.Sprint("n", p%nodes)}
	}
	r := ringOf(t, ring.Timed, owners)

	// The true rates follow Zipf's law over 100,000 keys, less the very hottest.
	random := rand.New(rand.NewPCG(3, 3))
	trueRates := make([]float64, partitions)
	for rank := range 100_000 {
		trueRates[random.IntN(partitions)] += 1e4 / float64(rank+4)
	}
	countForTenSeconds := func() *balance.Report {
		rates := make([]float64, partitions)
		for p, rate := range trueRates {
			rates[p] = max(rate+random.NormFloat64()*math.Sqrt(rate/10), 0)
		}
		report := reportOf("client", rates)
		report.Grain = 0.1
		return report
	}

	first := countForTenSeconds()
	for range 200 {
		require.False(t, countForTenSeconds().Differs(first, r))
	}

	withKey := *first
	withKey.Keys = []balance.KeyRate{{Hash: 1, Rate: 1000}}
	assert.True(t, withKey.Differs(first, r))

	for p := range trueRates {
		if owners[p][0] == "n1" {
			trueRates[p] *= 1.05
		}
	}
	assert.True(t, countForTenSeconds().Differs(first, r))
}
