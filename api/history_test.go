package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestEveryEpochReadsBackByNumberAndByTime(t *testing.T) {
	c := serve(t)
	c.timed()
	var seen []*ring.Ring
	watcher := ringtest.Dial(t, client.Config{Endpoints: []string{c.URL}, Ring: "r", Observe: func(r *ring.Ring) { seen = append(seen, r) }})
	var last change.Status
	for _, id := range ringtest.IDs(20) { // past two checkpoints
		last = c.run(ringtest.Join(id))
	}
	require.NoError(t, watcher.WaitFor(ringtest.Context(t), last.Epoch))
	require.NoError(t, watcher.Close())
	c.Restart()

	require.Len(t, seen, int(last.Epoch))
	var owners []string
	for _, want := range seen {
		for _, when := range []admin.When{{Epoch: want.Epoch()}, {Time: want.Time()}} {
			got, err := c.Admin.Snapshot(t.Context(), "r", when)
			require.NoError(t, err)
			require.Equal(t, want.Checksum(), got.Checksum(), "epoch %d", want.Epoch())
		}
		if owner, ok := want.Owner("k"); ok && (owners == nil || owners[0] != owner.ID) {
			owners = append([]string{owner.ID}, owners...)
		}
	}
	tenures := fetch[wire.Tenures](c, 200, "GET r/tenures?key=k", "").Tenures
	require.Len(t, tenures, len(owners))
	for i, tenure := range tenures {
		assert.Equal(t, []string{owners[i]}, tenure.Owners)
		assert.Equal(t, owners[i], fetch[wire.Route](c, 200, fmt.Sprint("GET r/lookup?key=k&epoch=", tenure.Epoch), "").Owner)
	}
	c.refuses(404, "GET r/lookup?key=k&at=2001-01-01T00:00:00Z", "", "does not go back")
}

func TestHistoryPagesAndFilters(t *testing.T) {
	c := serve(t)
	c.timed("a")
	c.must(200, "PUT r/nodes/b?wait=30s&reason=growth", `{"addr":"b"}`)
	c.run(ringtest.Join("c"))
	epochs := func(filter change.Filter) (numbers []uint64) {
		filter.Limit = 3
		for {
			page, err := c.Admin.Epochs(t.Context(), "r", filter)
			require.NoError(t, err)
			for _, e := range page.Epochs {
				numbers = append(numbers, e.Epoch)
			}
			if page.Before == 0 {
				return numbers
			}
			filter.Before = page.Before
		}
	}
	assert.Equal(t, []uint64{10, 9, 8, 7, 6, 5, 4, 3, 2, 1}, epochs(change.Filter{}))
	assert.Equal(t, []uint64{10, 6, 2, 1}, epochs(change.Filter{Settled: true}))
	assert.Equal(t, []uint64{6, 5, 4, 3}, epochs(change.Filter{Node: "b"}))

	b := fetch[wire.Epochs](c, 200, "GET r/epochs?node=b&settled=true", "").Epochs[0]
	assert.Equal(t, []change.Cause{{ID: 2, Summary: "join b", By: b.Changes[0].By, Reason: "growth"}}, b.Changes)
	assert.NotEmpty(t, b.Changes[0].By)
	assert.Equal(t, 0.5, b.Moved)
	assert.Positive(t, b.Took.Cutover)
	assert.Equal(t, []uint64{6}, epochs(change.Filter{Since: b.Time, Until: b.Time}))
}

func TestRollbackReturnsUnderNewEpochs(t *testing.T) {
	c := serve(t)
	c.timed("a", "b")
	then := c.run(ringtest.Join("c")).Epoch
	c.must(200, "POST r/changes?wait=30s", `{"leave":["a"],"update":[{"id":"b","weight":5}],"join":[{"id":"d","addr":"d"}],"replicas":2}`)
	c.refuses(422, "POST r/changes", fmt.Sprintf(`{"rollback":%d}`, then-1), "stable")

	assert.Equal(t, then+8, c.run(change.Batch{Rollback: then}).Epoch)
	diff := fetch[wire.Diff](c, 200, fmt.Sprint("GET r/diff?from=", then), "")
	assert.Empty(t, diff.Ranges)
	assert.Empty(t, append(diff.Joined, diff.Left...))
	assert.Equal(t, 1.0, c.ring().Nodes[1].Weight)
	assert.Equal(t, 1, c.ring().Replicas)
}
