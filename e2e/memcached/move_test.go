package memcached_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/sidecar/memcached"
)

// oneMove is a fleet with two proxies, in which keys are about to move from server a to b.
type oneMove struct {
	*fleet
	phases
	first, second *proxy
	keys          []string
}

func newMove(t *testing.T, adjustSecond ...func(*memcached.Config)) oneMove {
	f := newFleet(t, "a")
	m := oneMove{fleet: f, first: f.startProxy(), second: f.startProxy(adjustSecond...)}
	m.phases = f.run(f.joining("b"))
	m.keys = f.keysOf("b", 50)
	m.first.set("5", m.keys...)
	return m
}

func (m oneMove) enter(epoch uint64) {
	m.first.letOn(epoch)
	m.second.letOn(epoch)
	m.awaitEpoch(epoch, "a", "b")
}

// inBackground returns a function that waits for the result of a call.
func inBackground(call func() string) func() string {
	result := make(chan string, 1)
	go func() { result <- call() }()
	return func() string { return <-result }
}

func (c cache) incr(key string) string {
	n, err := c.Increment(key, 1)
	if err != nil {
		return err.Error()
	}
	return strconv.FormatUint(n, 10)
}

func TestEntriesThatNobodyAsksForMoveWithFlagsAndExpiry(t *testing.T) {
	m := newMove(t)
	const day = 24 * 60 * 60
	lives := []int64{0, 1000, 90 * day}
	for i, life := range lives {
		item := &memcache.Item{Key: m.keys[i], Value: []byte("a\r\n\x00"), Flags: 1<<32 - 1}
		if life > 0 {
			item.Expiration = int32(time.Now().Unix() + life)
		}
		require.NoError(t, m.first.Set(item))
	}
	m.enter(m.cutover)
	m.direct("a").awaitGone(m.keys)
	m.enter(m.stable)
	assert.Equal(t, len(m.keys), m.second.hits(m.keys))
	for i, life := range lives {
		reply := ask(t, m.relays["b"].target, "mg "+m.keys[i]+" f t v\r\n")
		match := regexp.MustCompile("^VA 4 f4294967295 t(-?[0-9]+)\r\na\r\n\x00\r\n$").FindStringSubmatch(reply)
		require.NotNil(t, match, reply)
		left, _ := strconv.ParseInt(match[1], 10, 64)
		assert.InDelta(t, life, left, 120)
		assert.Equal(t, life == 0, left == -1)
	}
}

func TestMovesKeepToCopyRate(t *testing.T) {
	m := newMove(t)
	m.run(change.Batch{Settings: &change.Tuning{Pacing: change.Pacing{CopyRate: new(ring.Rate(100_000))}}})
	m.first.set(strings.Repeat("x", 2000), m.keys...) // a second's worth
	began := time.Now()
	m.enter(m.cutover)
	m.direct("a").awaitGone(m.keys)
	assert.Greater(t, time.Since(began), time.Second)
	assert.Equal(t, len(m.keys), m.direct("b").hits(m.keys))
}

func TestALateCopyUndoesNoWrite(t *testing.T) {
	m := newMove(t)
	m.relays["a"].stopSweeps()
	m.enter(m.cutover)
	writes := map[string]func(key string){
		miss:  func(key string) { require.NoError(t, m.second.Delete(key)) },
		"new": func(key string) { m.second.set("new", key) },
		"6":   func(key string) { require.Equal(t, "6", m.second.incr(key)) },
	}
	keys := m.keys
	for want, write := range writes {
		for _, step := range []string{"ms %s 0 ", "ms %s 1 "} { // the placeholder, and the copy
			key := keys[0]
			keys = keys[1:]
			held := m.relays["b"].holdFirst(fmt.Sprintf(step, key))
			read := inBackground(func() string { return m.first.get(key) })
			held.await()
			write(key)
			held.release()
			assert.Equal(t, want, read(), "held at %s", step)
			assert.Equal(t, want, m.second.get(key), "held at %s", step)
		}
	}
}

func TestAnotherProxyFinishesTheMovesOfOneThatIsGone(t *testing.T) {
	m := newMove(t)
	copying := m.relays["b"].holdFirst(" 1 C")
	m.first.letOn(m.cutover)
	copying.await() // the placeholders are there, and the first proxy has the claim
	m.first.stop()
	copying.drop()
	m.second.letOn(m.cutover)
	assert.Equal(t, "5", m.second.get(m.keys[1]))
	assert.Equal(t, "6", m.second.incr(m.keys[0]))
	m.direct("a").awaitGone(m.keys)
	assert.Equal(t, len(m.keys), m.second.hits(m.keys))
}

func TestAnIncrThatRunsAsCutoverBeginsCountsOnce(t *testing.T) {
	m := newMove(t)
	key := m.keys[0]
	m.enter(m.transfer)
	m.relays["a"].stopSweeps()
	require.Equal(t, "5", m.second.get(key)) // it has the epoch from here on
	held := m.relays["a"].holdFirst("incr " + key)
	early := inBackground(func() string { return m.second.incr(key) })
	held.await()
	m.first.letOn(m.cutover)
	m.awaitEpoch(m.cutover, "a", "b")
	m.second.letOn(m.cutover)
	late := inBackground(func() string { return m.first.incr(key) })
	held.release()
	assert.Equal(t, "6", early())
	assert.Equal(t, "7", late())
}

func TestAnIncrThatMissesTheGateIsNotAcknowledged(t *testing.T) {
	f := newFleet(t, "a")
	hasty, slow := f.startProxy(func(c *memcached.Config) { c.Timeout = 3 * time.Second }), f.startProxy()
	join := f.run(f.joining("b"))
	key := f.keysOf("b", 1)[0]
	f.relays["a"].stopSweeps()
	slow.letOn(join.transfer)
	f.awaitEpoch(join.transfer, "a")
	slow.set("5", key)
	held := f.relays["a"].holdFirst("incr " + key)
	late := inBackground(func() string { return slow.incr(key) })
	held.await()

	// The entry is copied, and is still on the old owner when the incr gets there.
	deleting := f.relays["a"].holdFirst("md " + key)
	hasty.letOn(join.cutover)
	f.awaitEpoch(join.cutover, "a", "b")
	read := inBackground(func() string { return hasty.get(key) })
	deleting.await()
	slow.letOn(join.cutover)
	held.release()
	assert.NotEqual(t, "6", late())
	deleting.release()
	read()
}

func TestACasValueFromTheOldOwnerDoesNotMatchAtTheNew(t *testing.T) {
	m := newMove(t)
	key := m.keys[len(m.keys)-1]
	m.relays["a"].stopSweeps()
	outdated, err := m.first.Get(key)
	require.NoError(t, err)
	atOld, err := m.direct("a").Get(key)
	require.NoError(t, err)
	m.enter(m.cutover)
	// Write until the new owner gives the entry the same value as the old one did.
	ringtest.Eventually(t, "the cas values meet", func() bool {
		m.second.set("newer", key)
		atNew, err := m.direct("b").Get(key)
		require.NoError(t, err)
		return atNew.CasID >= atOld.CasID
	})
	assert.ErrorIs(t, m.first.CompareAndSwap(outdated), memcache.ErrCASConflict)

	current, err := m.second.Get(key)
	require.NoError(t, err)
	assert.NoError(t, m.first.CompareAndSwap(current))
}

func TestAProxyThatLagsWaitsAndThenReadsTheNewValue(t *testing.T) {
	m := newMove(t)
	key := m.keys[0]
	m.relays["a"].stopSweeps()
	held := m.relays["a"].holdFirst("gets " + key)
	read := inBackground(func() string { return m.second.get(key) })
	held.await()
	m.first.letOn(m.stable) // too soon for the entry to move
	m.awaitEpoch(m.stable, "a", "b")
	m.first.set("new", key)
	held.release()
	m.second.letOn(m.stable)
	assert.Equal(t, "new", read())
}

func TestAProxyThatStaysBehindSaysSo(t *testing.T) {
	m := newMove(t, impatient)
	key := m.keys[0]
	m.first.letOn(m.stable)
	m.awaitEpoch(m.stable, "a", "b")
	m.first.set("new", key)
	ringtest.Eventually(t, "it refuses", func() bool {
		reply := ask(t, m.second.addr, "get "+key+"\r\n")
		require.Contains(t, reply, "SERVER_ERROR ")
		return strings.Contains(reply, "has not heard")
	})
	m.second.letOn(m.stable)
	m.second.awaitMatch(key, "^new$")
}
