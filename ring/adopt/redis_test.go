package adopt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/ring"
)

func clusterLine(addr, flags, slots string) string {
	return fmt.Sprintf("%040x %s %s - 0 0 1 connected %s\n", len(addr), addr, flags, slots)
}

func TestRedisKeepsSlotsWhereTheyAre(t *testing.T) {
	other := strings.Repeat("a", 40)
	fleet := mustImport(t, Redis, clusterLine("10.0.0.1:7000@17000,,shard-id=1", "myself,master", "0-99 [77->-"+other+"] [200-<-"+other+"]")+
		clusterLine(":0@0", "slave,fail,noaddr", "")+
		clusterLine("10.0.0.9:7000@17000", "master,fail", "")+
		clusterLine("fd00::2:7000@17000", "master,fail", "100 300-16383")+
		clusterLine("10.0.0.3:7000", "master,fail?", "101-299")+
		"vars currentEpoch 3 lastVoteEpoch 0\n")
	assert.Equal(t, []string{"10.0.0.1:7000 1", "fd00::2:7000=[fd00::2]:7000 1 down", "10.0.0.3:7000 1"}, describeNodes(fleet))
	assert.Equal(t, ring.Balanced, fleet.Settings.Placement)
	assert.Len(t, fleet.Notes, 3)
	r := ringOf(t, fleet)
	for slot, want := range map[int]int{0: 0, 77: 0, 99: 0, 100: 1, 101: 2, 200: 2, 299: 2, 300: 1, 16383: 1} {
		assert.Equal(t, []string{fleet.Nodes[want].ID}, r.RangeOf(ring.PartitionSpan(slot, ring.RedisSlots).First).Owners, slot)
	}
}

func TestRedisRefusesByName(t *testing.T) {
	assertRefused(t, Redis,
		"", "no master has slots",
		"ERR This instance has cluster support disabled", "line 1",
		clusterLine("a:1@2", "master", "0-16382"), "slot 16383 has no master",
		clusterLine("a:1@2", "master", "0-16384"), "not a slot",
		clusterLine("a:1@2", "master", "9-1"), "not a slot",
		clusterLine("a:1@2", "slave", "0-16383"), "not a master",
		clusterLine(":1@2", "myself,master", "0-16383"), "no address",
		clusterLine("a:1@2", "master", "0-16383")+clusterLine("b:1@2", "master", "5"), "line 2: slot 5 is listed for both",
		clusterLine("a:1@2", "master", "1-16383")+clusterLine("a:1@2", "master", "0"), "two masters",
	)
}
