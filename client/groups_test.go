package client_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestGroupsHaveEachKeyOnceUnderItsOwnerAndAllocateNothing(t *testing.T) {
	s := ringtest.Start(t)
	ringOf := func(name string, nodes int) *ring.Ring {
		ringtest.Create(t, s.Admin, name, ringtest.Timed(0), ringtest.IDs(nodes)...)
		c := ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: name})
		defer c.Close()
		return c.Ring()
	}
	rings := []*ring.Ring{ringOf("large", 20), ringOf("small", 3), ringOf("empty", 0)}
	s.Stop() // or its allocations would be counted
	var keys []string
	for i := range 1000 {
		keys = append(keys, strconv.Itoa(i))
	}
	var groups client.Groups
	for _, r := range rings {
		require.Equal(t, r.NumNodes() > 0, groups.ByOwner(r, keys))
		owners, seen := 0, map[int]bool{}
		for owner, indexes := range groups.All() {
			owners++
			require.IsIncreasing(t, indexes)
			for _, i := range indexes {
				want, _ := r.Owner(keys[i])
				require.Equal(t, want, owner)
				seen[i] = true
			}
		}
		require.Equal(t, r.NumNodes(), owners)
		require.Len(t, seen, len(keys)*min(owners, 1))
		require.Zero(t, testing.AllocsPerRun(100, func() { groups.ByOwner(r, keys) }))
	}
}
