package memcached_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// awaitMissWithoutReading fails if a key has a value, even once, before it is a miss.
func (c cache) awaitMissWithoutReading(value, key string) {
	c.t.Helper()
	ringtest.Eventually(c.t, key+" is a miss", func() bool {
		got := c.get(key)
		require.NotEqual(c.t, value, got, "a stale read")
		return got == miss
	})
}

func TestAServerThatReturnsUnderAnotherAddressServesNothingFromBefore(t *testing.T) {
	f := newFleet(t, "a", "b")
	p := f.startProxy()
	key := f.keysOf("b", 1)[0]
	p.set("old", key)
	left := f.run(change.Batch{Leave: []string{"b"}, Force: true}).stable
	p.letOn(left)
	f.awaitEpoch(left, "a", "b")
	p.set("new", key)

	// The proxy still keeps the record through the old address, and gets there first.
	f.relays["b"] = startRelay(t, f.relays["b"].target)
	newAddress := f.relays["b"].holdAll("")
	join := f.run(f.joining("b"))
	require.Contains(t, f.keysOf("b", 50), key)
	p.letOn(join.stable)
	f.awaitEpoch(join.stable, "a", "b")
	newAddress.release()
	assert.Contains(t, []string{miss, "new"}, p.get(key))
}

func TestAProxyThatMissedADownAndUpServesNothingFromBefore(t *testing.T) {
	f := newFleet(t, "a", "b")
	current, lagging := f.startProxy(), f.startProxy()
	key := f.keysOf("b", 1)[0]
	lagging.set("old", key)
	f.relays["b"].stopSweeps()
	held := f.relays["b"].holdFirst("gets " + key)
	read := inBackground(func() string { return lagging.get(key) })
	held.await()

	f.run(markingB(false))
	back := f.run(markingB(true)).stable
	current.letOn(back)
	f.awaitEpoch(back, "a", "b")
	lagging.letOn(back)
	held.release()
	assert.Equal(t, miss, read())
}

func TestADeleteThatFailsInCutoverIsNotUndoneByTheMove(t *testing.T) {
	m := newMove(t, impatient)
	m.relays["a"].stopSweeps()
	m.enter(m.cutover)
	hang := m.relays["b"].holdAll("")
	ringtest.Eventually(t, "the proxy has given the new owner up", func() bool {
		return strings.HasPrefix(ask(t, m.second.addr, "get "+m.keys[0]+"\r\n"), "SERVER_ERROR server ")
	})
	require.Contains(t, ask(t, m.second.addr, "delete "+m.keys[1]+"\r\n"), "SERVER_ERROR ")
	hang.release()
	m.second.awaitMissWithoutReading("5", m.keys[1])
}

func TestAWriteThatFailsAsItsServerReturnsLeavesNoOlderValue(t *testing.T) {
	f := newFleet(t, "a")
	p := f.startProxy(impatient)
	f.direct("a").set("old", "early", "late")
	p.awaitMatch("late", "^old$")
	hang := f.relays["a"].holdAll("")
	require.Contains(t, ask(t, p.addr, "delete early\r\n"), "SERVER_ERROR ")
	// The proxy looks at the gate when it has begun to use the server again.
	inUse := f.relays["a"].holdFirst("gate:")
	// The second delete comes while the proxy is making up for the first.
	makingUp := f.relays["a"].holdFirst("md early")
	hang.drop()
	makingUp.await()
	ask(t, p.addr, "delete late noreply\r\n")
	makingUp.release()
	inUse.await()
	read := inBackground(func() string { return p.get("late") })
	ask(t, p.addr, "version\r\n") // lets the read get ahead of the proxy's own delete
	inUse.release()
	assert.NotEqual(t, "old", read())
	p.awaitMissWithoutReading("old", "late")
}

func TestSlabsStayInPlaceWhileLeftoversAreCleared(t *testing.T) {
	f := newFleet(t, "b")
	before := f.startProxy()
	before.set("old", "k")
	before.stop()
	f.run(markingB(false))
	f.run(markingB(true))
	hasAutomove := func(mode string) bool {
		return strings.Contains(ask(t, f.relays["b"].target, "stats settings\r\n"), "STAT slab_automove "+mode+"\r\n")
	}
	require.Equal(t, "OK\r\n", ask(t, f.relays["b"].target, "slabs automove 2\r\n"))

	clearing := f.relays["b"].holdFirst("md k C")
	killed := f.startProxy()
	clearing.await()
	require.True(t, hasAutomove("0"))
	killed.stop()
	clearing.drop()

	f.startProxy()
	f.direct("b").awaitGone([]string{"k"})
	ringtest.Eventually(t, "another proxy restores the setting", func() bool { return hasAutomove("2") })
}
