package load

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
)

func keyOf(rank uint64) string { return "user:" + strconv.FormatUint(rank, 10) }

func count(m *meter, key string, times int) {
	for range times {
		m.Count(key, xxhash.Sum64String(key))
	}
}

func total(report traffic.LoadReport) (sum float64) {
	for _, p := range report.Partitions {
		sum += p.Rate
	}
	return sum
}

func TestTheTenHottestOfAMillionKeysAreFound(t *testing.T) {
	const keys = 1_000_000
	m, truth := newMeter(16384, true), make([]float64, keys)
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 1, keys-1)
	for i := range uint64(keys) { // every key comes at least once
		for _, rank := range []uint64{i, zipf.Uint64(), zipf.Uint64()} {
			truth[rank]++
			count(m, keyOf(rank), 1)
		}
	}
	report := m.report(time.Second)
	require.Len(t, report.Keys, traffic.MaxLoadKeys)
	found := map[string]float64{}
	for _, key := range report.Keys {
		found[key.Key] = key.Rate
	}
	for rank := range uint64(10) {
		assert.InEpsilon(t, truth[rank], found[keyOf(rank)], 0.5, "rank %d", rank)
	}
	assert.Equal(t, keyOf(0), report.Keys[0].Key)
	assert.InEpsilon(t, 3*keys, total(report), 0.02)
}

func TestFewRequestsAreCountedExactlyAndOnlyHashesAreSent(t *testing.T) {
	m := newMeter(8, false)
	count(m, "secret", 1000)
	report, hash := m.report(2*time.Second), xxhash.Sum64String("secret")
	assert.Equal(t, []traffic.PartitionRate{{Partition: ring.Partition(hash, 8), Rate: 500}}, report.Partitions)
	require.Len(t, report.Keys, 1)
	assert.Empty(t, report.Keys[0].Key)
	assert.Equal(t, ring.Token(hash), *report.Keys[0].Hash)
	assert.InEpsilon(t, 500, report.Keys[0].Rate, 0.05)
	assert.InDelta(t, 0.5, report.Grain, 1e-9)
}

func TestKeysThatTakeTurnsAreAllSeen(t *testing.T) {
	for _, cycle := range []uint64{2, 13, 16} {
		m := newMeter(1, true)
		for i := range 2000 * cycle {
			count(m, keyOf(i%cycle), 1)
		}
		report := m.report(time.Second)
		require.Len(t, report.Keys, int(cycle))
		for _, key := range report.Keys {
			assert.InEpsilon(t, 2000, key.Rate, 0.2, "%s of %d", key.Key, cycle)
		}
	}
}

func TestAnyKeyMakesAReportThatIsAccepted(t *testing.T) {
	m := newMeter(8, true)
	count(m, "\xff"+strings.Repeat("é", 1000), 100)
	text := m.report(time.Second).Keys[0].Key
	assert.Equal(t, "?"+strings.Repeat("é", 127), text)
	assert.LessOrEqual(t, len(text), traffic.MaxKeyBytes)
}

func TestRatesFollowTrafficAndEndWithIt(t *testing.T) {
	m := newMeter(1024, true)
	var report traffic.LoadReport
	for _, key := range []string{"old", "new"} {
		for range 12 {
			count(m, key, 1000)
			report = m.report(time.Second)
		}
		assert.Equal(t, key, report.Keys[0].Key)
		assert.InEpsilon(t, 1000, report.Keys[0].Rate, 0.06)
		assert.InEpsilon(t, 1000, total(report), 0.001)
	}
	report = m.report(time.Second)
	assert.Empty(t, report.Partitions)
	assert.Empty(t, report.Keys)
}

func TestNoRequestIsLostToAReportThatRunsBesideIt(t *testing.T) {
	c := newCounter(64, true)
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for i := range uint64(maxExactRequests / 8) {
				c.Count("key", i*goldenRatio)
			}
		})
	}
	var counted uint64
	for range 100 {
		counted += c.take(func(int, uint64) {}).total
	}
	workers.Wait()
	assert.EqualValues(t, maxExactRequests/2, counted+c.take(func(int, uint64) {}).total)
}

func replicated(t testing.TB, down ...string) *ring.Ring {
	settings := ring.Defaults()
	settings.Replicas = 3
	empty, err := ring.New("r", "uid", settings, time.Now())
	require.NoError(t, err)
	draft, ids := empty.Draft(time.Now()), []string{"a", "b", "c"}
	for _, id := range ids {
		draft.Nodes = append(draft.Nodes, ring.Node{ID: id, Addr: id, Weight: 1, State: ring.Active, Up: !strings.Contains(strings.Join(down, ""), id)})
	}
	draft.Ranges = ring.Ranges{{Span: ring.Everything, Version: draft.Epoch, Owners: ids}}
	r, err := empty.Next(draft)
	require.NoError(t, err)
	return r
}

func TestReadsSpreadEvenlyOverTheReplicasThatAreUp(t *testing.T) {
	for _, down := range [][]string{{}, {"a"}, {"b", "c"}} {
		r, reads := replicated(t, down...), map[string]float64{}
		for range 30_000 {
			owner, ok := AnyReplica(r, "hot")
			require.True(t, ok)
			reads[owner.ID]++
		}
		require.Len(t, reads, 3-len(down))
		for id, n := range reads {
			assert.NotContains(t, down, id)
			assert.InEpsilon(t, 30_000/len(reads), n, 0.06)
		}
	}
	_, ok := AnyReplica(replicated(t, "a", "b", "c"), "hot")
	assert.False(t, ok)
}

func TestNothingAllocates(t *testing.T) {
	c, r, buffer := newCounter(16384, true), replicated(t, "a"), []byte("user:42")
	assert.Zero(t, testing.AllocsPerRun(1, func() {
		for i := range uint64(10_000) {
			c.Count(string(buffer), i%100*goldenRatio) // a key that escaped would be allocated
			AnyReplica(r, "hot")
		}
	}))
}

func zipfHashes() (hashes [1 << 14]uint64) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 1, 1_000_000)
	for i := range hashes {
		hashes[i] = xxhash.Sum64String(keyOf(zipf.Uint64()))
	}
	return hashes
}

func BenchmarkCount(b *testing.B) {
	hashes := zipfHashes()
	b.Run("busy", func(b *testing.B) {
		c := newCounter(16384, false)
		for i := range b.N {
			c.Count("user:42", hashes[i%len(hashes)])
		}
	})
	b.Run("quiet", func(b *testing.B) { // every request is counted
		c := newCounter(16384, false)
		for i := range b.N {
			c.Count("user:42", hashes[i%len(hashes)])
			if i%len(hashes) == 0 {
				c.keysSampled = 0
			}
		}
	})
	b.Run("one key from all cores", func(b *testing.B) {
		c := newCounter(16384, false)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				c.Count("user:42", hashes[0])
			}
		})
	})
}

func BenchmarkAnyReplica(b *testing.B) {
	r := replicated(b)
	for b.Loop() {
		AnyReplica(r, "user:42")
	}
}

func TestASampleByNumberFavoursNoKeyOfARegularPattern(t *testing.T) {
	const keys, each = 8, 1 << 17
	for _, stride := range []uint64{1, 2, 64, 1 << 32} {
		c := newCounter(keys, false)
		c.sampleBits.Store(6)
		for i := range uint64(keys * each) {
			c.CountNumbered("", i%keys<<61, i*stride)
		}
		c.take(func(partition int, requests uint64) {
			assert.InEpsilon(t, each, requests, 0.1, "stride %d, partition %d", stride, partition)
		})
	}
}
