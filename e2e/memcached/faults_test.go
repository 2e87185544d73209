package memcached_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestAServerThatWasAwayServesNothingFromBefore(t *testing.T) {
	for name, awayAndBack := range map[string]func(f *fleet){
		"out of the ring": func(f *fleet) {
			f.run(change.Batch{Leave: []string{"b"}, Force: true})
			f.run(f.joining("b"))
		},
		"marked as down": func(f *fleet) {
			f.run(markingB(false))
			f.run(markingB(true))
		},
		"without its record": func(f *fleet) {
			f.run(markingB(false))
			require.NoError(f, f.direct("b").Delete(recordKey))
			f.run(markingB(true))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "a", "b")
			before := f.startProxy()
			all := append(f.keysOf("a", 100), f.keysOf("b", 100)...)
			before.set("old", all...)
			before.stop()
			awayAndBack(f) // no proxy sees it

			sweeps := f.relays["b"].stopSweeps()
			after := f.startProxy()
			keys := f.keysOf("b", 100)
			require.Greater(t, f.direct("b").hits(keys[20:]), 0)
			assert.Zero(t, after.hits(keys[:10]), "stale reads")
			assert.Equal(t, miss, after.incr(keys[10]))
			after.set("new", keys[11])
			assert.Equal(t, "new", after.get(keys[11]))
			assert.Greater(t, after.hits(all[:100]), 0, "the other server keeps its entries")
			if t.Failed() {
				return
			}

			sweeps.release()
			f.direct("b").awaitGone(keys[20:])
			ringtest.Eventually(t, "the gain is dropped", func() bool { return !strings.Contains(f.direct("b").get(recordKey), "gains") })
			assert.Equal(t, "new", after.get(keys[11]))
		})
	}
}

func TestEntriesOutlastRestartsOfProxiesAndTheLossOfARecord(t *testing.T) {
	f := newFleet(t, "a", "b")
	before := f.startProxy()
	join := f.run(f.joining("c"))
	keys := f.keysOf("a", 20)
	before.set("kept", keys...)
	before.stop()

	after := f.startProxy()
	assert.Equal(t, len(keys), after.hits(keys))
	require.NoError(t, f.direct("a").Delete(recordKey))
	f.awaitEpoch(join.stable, "a")
	assert.Equal(t, len(keys), after.hits(keys))
}

func TestARingThatIsMadeAgainStartsEmpty(t *testing.T) {
	f := newFleet(t, "a")
	before := f.startProxy()
	before.set("old", "k")
	before.stop()
	require.NoError(t, f.coordinator.Admin.DeleteRing(ringtest.Context(t), ringName, true))
	ringtest.Create(t, f.coordinator.Admin, ringName, ringtest.Timed(0))
	f.run(f.joining("a"))
	assert.Equal(t, miss, f.startProxy().get("k"))
}

func TestAServerThatHangsHarmsOnlyItsOwnKeys(t *testing.T) {
	f := newFleet(t, "a", "b")
	p := f.startProxy(impatient)
	onA, onB := f.keysOf("a", 1)[0], f.keysOf("b", 2)
	f.direct("a").set("old", onA)
	f.direct("b").set("old", onB...)
	p.awaitMatch(onB[0], "^old$")

	hang := f.relays["b"].holdAll("")
	assert.Contains(t, ask(t, p.addr, "delete "+onB[0]+"\r\n"), "SERVER_ERROR ")
	assert.Contains(t, ask(t, p.addr, "get "+onB[1]+"\r\n"), "SERVER_ERROR ")
	ringtest.Eventually(t, "the other server's key is served", func() bool {
		return ask(t, p.addr, "get "+onB[1]+" "+onA+"\r\n") == "VALUE "+onA+" 0 3\r\nold\r\nEND\r\n"
	})

	hang.drop()
	p.awaitMatch(onB[1], "^old$")
	assert.NotEqual(t, "old", p.get(onB[0]), "the delete that failed is made up for")
}

func TestWithoutACoordinatorTheServersAreTheWitnesses(t *testing.T) {
	f := newFleet(t, "a", "b", "c")
	p := f.startProxy(impatient)
	key := f.keysOf("a", 1)[0]
	f.direct("a").set("v", key)
	f.coordinator.Stop()
	f.relays["b"].holdAll("")
	p.awaitMatch(key, "^v$")

	hang := f.relays["c"].holdAll("")
	ringtest.Eventually(t, "it refuses", func() bool {
		return strings.Contains(ask(t, p.addr, "get "+key+"\r\n"), "neither a coordinator nor half")
	})
	hang.drop()
	p.awaitMatch(key, "^v$")
}

func TestAServerThatMissedTooManyWritesLosesAllItsEntries(t *testing.T) {
	f := newFleet(t, "a")
	p := f.startProxy(impatient)
	f.direct("a").set("old", "k0")
	p.awaitMatch("k0", "^old$")
	hang := f.relays["a"].holdAll("")
	var deletes strings.Builder
	for i := range 100_001 {
		fmt.Fprintf(&deletes, "delete k%d noreply\r\n", i)
	}
	require.Empty(t, ask(t, p.addr, deletes.String()))
	hang.drop()
	ringtest.Eventually(t, "the server is back", func() bool {
		value := p.get("k0")
		require.NotEqual(t, "old", value)
		return value == miss
	})
}
