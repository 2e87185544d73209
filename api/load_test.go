package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

const loadPartitions = 256

// serveByLoad starts a server with ring r, of nodes a to d and balanced by load.
func serveByLoad(t *testing.T, period time.Duration) curl {
	t.Parallel()
	c := curl{start(t, func(config *server.Config) { config.Coordinator.LoadPeriod = period }), t}
	settings := ringtest.Timed(0)
	settings.Partitions, settings.BalanceBy = loadPartitions, ring.ByLoad
	ringtest.Create(t, c.Admin, "r", settings, "a", "b", "c", "d")
	return c
}

func (c curl) load() traffic.Load { return fetch[traffic.Load](c, 200, "GET r/load", "") }

// skew returns a report in which a few of a node's partitions are hot.
func (c curl) skew(id string) traffic.LoadReport {
	report, hot := traffic.LoadReport{Reporter: "app"}, 0
	for _, rg := range fetch[wire.Ranges](c, 200, "GET r/ranges", "").Ranges {
		for p := ring.Partition(rg.First, loadPartitions); p <= ring.Partition(rg.Last, loadPartitions); p++ {
			rate := 1.0
			if rg.Owners[0] == id && hot < 6 {
				rate, hot = 10, hot+1
			}
			report.Partitions = append(report.Partitions, traffic.PartitionRate{Partition: p, Rate: rate})
		}
	}
	return report
}

func (c curl) reportLoad(report traffic.LoadReport) {
	_, err := c.Admin.ReportLoad(c.t.Context(), "r", report)
	require.NoError(c.t, err)
}

func TestLoadReportsAddUpAndReplaceEachOther(t *testing.T) {
	c := serveByLoad(t, time.Hour)
	assert.Contains(t, string(c.must(200, "GET r/load", "")), `"partitions":[],"keys":[]`)
	epoch, route := c.ring().Epoch, fetch[wire.Route](c, 200, "GET r/lookup?key=hot", "")
	p := ring.Partition(route.Hash, loadPartitions)
	c.must(200, "POST r/load", `{"reporter": "x", "partitions": [{"partition": 0, "rate": 999}]}`)
	c.must(200, "POST r/load", fmt.Sprintf(`{"reporter": "x", "partitions": [{"partition": %d, "rate": 60}, {"partition": 1, "rate": 0.1}],
		"keys": [{"key": "hot", "rate": 50}, {"key": "warm", "rate": 0.1}]}`, p))
	c.must(200, "POST r/load", fmt.Sprintf(`{"reporter": "y", "partitions": [{"partition": %d, "rate": 40}], "keys": [{"hash": "%d", "rate": 30}]}`, p, route.Hash))

	load := c.load()
	assert.Equal(t, epoch, load.Epoch, "reports are not epochs")
	assert.Equal(t, 2, load.Reporters)
	assert.Equal(t, 100.1, load.Rate)
	require.Len(t, load.Partitions, 2)
	assert.Equal(t, traffic.HotPartition{Partition: p, Rate: 100, Owner: route.Owner}, load.Partitions[0])
	require.Len(t, load.Keys, 2)
	assert.Equal(t, traffic.HotKey{Key: "hot", Hash: route.Hash, Partition: p, Rate: 80, Owner: route.Owner, TooHot: true}, load.Keys[0])
	assert.False(t, load.Keys[1].TooHot)
	for _, n := range load.Nodes {
		assert.Equal(t, 25.025, n.Fair)
		assert.Equal(t, n.ID == route.Owner, n.Rate >= 100)
	}

	c.must(204, "DELETE r?force=true", "")
	c.timed("a")
	assert.Zero(t, c.load().Reporters, "a ring made again starts without the old one's load")
}

func TestLoadReportsThatAreWrongChangeNothing(t *testing.T) {
	c := serveByLoad(t, time.Hour)
	c.must(200, "POST r/load", "\ufeff"+`{"reporter": "x", "partitions": [{"partition": 1, "rate": 5}]}`+"\r\n")
	for body, words := range map[string]string{
		`{}`:                              "reporter is missing",
		`{"reporter": "x\n"}`:             "printable",
		`{"reporter": "x", "rates": []}`:  "unknown field",
		`{"reporter": "x", "grain": -1}`:  "grain",
		`{"reporter": "x", "keys": [{}]}`: "needs a key or a hash",
		`{"reporter": "x", "keys": [{"key": "k", "rate": -1}]}`:                                   "rate of keys[0]",
		`{"reporter": "x", "keys": [{"key": "` + strings.Repeat("k", 256) + `"}]}`:                "send its hash",
		`{"reporter": "x", "partitions": [{"partition": 256, "rate": 1}]}`:                        "0 to 255",
		`{"reporter": "x", "partitions": [{"partition": -1, "rate": 1}]}`:                         "0 to 255",
		`{"reporter": "x", "partitions": [{"partition": 1, "rate": 1e300}]}`:                      "rate of partition 1",
		`{"reporter": "x", "partitions": [{"partition": 1}, {}, {"partition": 1}]}`:               "named twice",
		`{"reporter": "x", "keys": [` + strings.Repeat("{},", traffic.MaxLoadPartitions) + `{}]}`: "over the limit",
	} {
		c.refuses(422, "POST r/load", body, words)
	}
	c.refuses(409, "POST r/load", `{"reporter": "x", "uid": "other"}`, "another ring")
	c.refuses(404, "POST nowhere/load", `{"reporter": "x"}`, "no ring")
	assert.Equal(t, 5.0, c.load().Rate)
}

func TestLoadOnARingWithoutPartitionsIsShownAndMovesNothing(t *testing.T) {
	c := serve(t)
	settings := ringtest.Timed(0)
	settings.Placement = ring.Tokens
	ringtest.Create(t, c.Admin, "r", settings, "a", "b")
	c.must(200, "POST r/load", `{"reporter": "x", "partitions": [{"partition": 16383, "rate": 8}]}`)
	load := c.load()
	assert.InDelta(t, 8, load.Nodes[0].Rate+load.Nodes[1].Rate, 1e-3)
	assert.Contains(t, load.Balancing, "never moved by load")
}

func TestLoadIsRebalancedOnRequestAndRespectedByJoinsAndLeaves(t *testing.T) {
	c := serveByLoad(t, time.Hour)
	c.reportLoad(c.skew("a"))
	require.Greater(t, c.load().Imbalance, 1.5)
	for _, batch := range []change.Batch{{Rebalance: true}, ringtest.Join("e"), {Leave: []string{"b"}}} {
		ringtest.Run(t, c.Admin, "r", batch)
		assert.LessOrEqual(t, c.load().Imbalance, 1.05, batch.Summary())
	}
}

func TestLoadThatDriftsDoesNotAlterAPlan(t *testing.T) {
	c := serveByLoad(t, time.Hour)
	for _, batch := range []change.Batch{ringtest.Join("e"), {Rebalance: true}} { // the first is planned without any load
		plan, err := c.Admin.Plan(t.Context(), "r", batch)
		require.NoError(t, err)
		require.Positive(t, plan.Moved)
		c.reportLoad(c.skew(map[bool]string{false: "a", true: "b"}[batch.Rebalance]))
		batch.IfEpoch = plan.Epoch
		ringtest.Run(t, c.Admin, "r", batch)
		shares := sharesOf(c.ring())
		for _, n := range plan.Nodes {
			assert.InDelta(t, n.After, shares[n.ID], 1e-9, n.ID)
		}
	}
	plan := fetch[change.Plan](c, 200, "POST r/changes?dry_run=true", `{"rebalance": true}`)
	c.Restart()
	c.refuses(409, "POST r/changes", fmt.Sprintf(`{"rebalance": true, "if_epoch": %d}`, plan.Epoch), "plan the same batch again")
}

func TestLoadThatLastsIsRebalancedAndThenExpires(t *testing.T) {
	c := serveByLoad(t, 50*time.Millisecond)
	report := c.skew("a")
	require.Eventually(t, func() bool {
		c.reportLoad(report)
		load := c.load()
		return load.Rate > 0 && load.Imbalance <= 1.05
	}, ringtest.Patience, 20*time.Millisecond)
	require.Eventually(t, func() bool { return c.load().Reporters == 0 }, ringtest.Patience, 20*time.Millisecond)
	changes := fetch[wire.Changes](c, 200, "GET r/changes", "").Changes
	require.Len(t, changes, 2)
	assert.Equal(t, "ringward", changes[0].By)
	assert.Contains(t, changes[0].Reason, "node a stayed overloaded")
}
