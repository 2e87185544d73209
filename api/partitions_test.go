package api_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestAPartitionHasTheSameOwnerHoweverItIsAskedFor(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff":"timed","overlap":"0s","partitions":6}`)
	c.refuses(409, "GET r/partitions/0", "", "no members")
	c.run(ringtest.Join("a", "b"))
	all := fetch[wire.Partitions](c, 200, "GET r/partitions", "")
	require.Equal(t, 6, all.Count)
	require.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5}, append(all.Nodes["a"], all.Nodes["b"]...))

	for id, partitions := range all.Nodes {
		one, err := c.Admin.Partitions(t.Context(), "r", id, admin.When{})
		require.NoError(t, err)
		require.Equal(t, map[string][]int{id: partitions}, one.Nodes)
		for _, p := range partitions {
			partition := fetch[wire.Partition](c, 200, fmt.Sprint("GET r/partitions/", p), "")
			require.Equal(t, id, partition.Route.Owner)
			require.Equal(t, ring.PartitionSpan(p, 6), partition.Span)
			require.True(t, partition.Contains(partition.Route.Hash))
			require.Equal(t, partition.Route, fetch[wire.Route](c, 200, "GET r/lookup?key="+partition.Key, ""))
			require.Equal(t, id, fetch[wire.Route](c, 200, fmt.Sprint("GET r/lookup?partition=", p), "").Owner)
			byAdmin, err := c.Admin.Partition(t.Context(), "r", p, admin.When{})
			require.NoError(t, err)
			require.Equal(t, partition, byAdmin)
		}
	}
	require.Empty(t, fetch[wire.Partitions](c, 200, "GET r/partitions?epoch=1", "").Nodes)
	require.NotEmpty(t, fetch[wire.Tenures](c, 200, "GET r/tenures?partition=5", "").Tenures)

	c.refuses(422, "GET r/partitions/6", "", "has partitions 0 to 5")
	c.refuses(422, "GET r/lookup?partition=-1", "", "has partitions 0 to 5")
	c.refuses(422, "GET r/lookup?partition=one", "", "partition must be a whole number")
	c.refuses(422, "GET r/lookup?partition=1&key=k", "", "give one of")
	c.refuses(404, "GET r/partitions?node=c", "", `no node "c"`)
}

func TestARingWithoutPartitionsSaysSo(t *testing.T) {
	c := serve(t)
	c.must(201, "PUT r", `{"handoff":"timed","placement":"tokens"}`)
	for _, path := range []string{"partitions", "partitions/0", "lookup?partition=0"} {
		c.refuses(422, "GET r/"+path, "", "only a balanced ring has partitions")
	}
}
