package repair

import (
	"encoding/binary"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

var everything = ring.Spans{ring.Everything}

// randomSpans has its ends among few values, so that they often meet.
func randomSpans(random *rand.Rand) (spans ring.Spans) {
	for range random.IntN(8) {
		first := random.Uint64N(60)
		spans = append(spans, ring.Span{First: first, Last: first + random.Uint64N(6)})
	}
	if random.IntN(3) == 0 {
		spans = append(spans, ring.Span{First: 40 + random.Uint64N(40), Last: math.MaxUint64})
	}
	return spans.Union(nil)
}

func TestSetsOfSpans(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		a, b := randomSpans(random), randomSpans(random)
		require.Equal(t, a.Without(b.Complement()), Intersect(a, b))
		require.Equal(t, len(b.Without(a)) == 0, a.Covers(b...))

		limit := 1 + random.IntN(4)
		coarse := Coarsen(a, limit)
		require.Len(t, coarse, min(limit, len(a)))
		require.True(t, coarse.Covers(a...))

		if len(a) > 0 {
			pieces := slices.Concat(split(a, 1+random.IntN(mostParts))...)
			require.True(t, areDisjoint(pieces))
			require.Equal(t, a, pieces.Union(nil))
		}
	}
	assert.Equal(t, ring.Spans{{First: 1, Last: 4}, {First: 90, Last: 90}}, Coarsen(SpansOf([]Write{{Hash: 90}, {Hash: 4}, {Hash: 1}}), 2))
}

// replica maps hashes to counts. Each record exports as recordSize bytes.
type replica map[uint64]uint64

const recordSize = 100

func (r replica) digests(groups []ring.Spans, shuffle *rand.Rand) (digests []Digest) {
	hashes := slices.Sorted(maps.Keys(r))
	for _, spans := range groups {
		found := within(hashes, spans)
		if shuffle != nil {
			shuffle.Shuffle(len(found), func(i, j int) { found[i], found[j] = found[j], found[i] })
		}
		digester := NewExportDigester()
		for _, hash := range found {
			_, _ = digester.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, recordSize-16), hash), r[hash]))
		}
		digests = append(digests, digester.Digest())
	}
	return digests
}

func within(sorted []uint64, spans ring.Spans) (found []uint64) {
	for _, s := range spans {
		i, _ := slices.BinarySearch(sorted, s.First)
		for ; i < len(sorted) && sorted[i] <= s.Last; i++ {
			found = append(found, sorted[i])
		}
	}
	return found
}

// run returns the bytes that the comparison sends, in both directions.
func run(t *testing.T, c *Comparison, mine, theirs replica, shuffle *rand.Rand) (sent int) {
	for step := c.Next(); len(step.Ask)+len(step.Merge) > 0; step = c.Next() {
		for hash, count := range theirs {
			if step.Merge.Contains(hash) {
				mine[hash] = max(mine[hash], count)
				sent += recordSize
			}
		}
		if len(step.Ask) == 0 {
			continue
		}
		request := EncodeQuestions(step.Ask)
		questions, _, err := DecodeQuestions(request)
		require.NoError(t, err)
		var answer []byte
		for _, d := range theirs.digests(Groups(questions), shuffle) {
			answer = d.Append(answer)
		}
		digests, err := DecodeDigests(answer, len(Groups(step.Ask)))
		require.NoError(t, err)
		c.Answer(mine.digests(Groups(step.Ask), shuffle), digests)
		sent += len(request) + len(answer)
	}
	return sent
}

func filled(random *rand.Rand, records int) replica {
	r := replica{0: 1, math.MaxUint64: 1}
	for len(r) < records {
		r[random.Uint64()] = 1
	}
	return r
}

func TestAComparisonMergesAllThatDiffers(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for round := range 60 {
		mine := filled(random, 1+random.IntN(600))
		theirs := maps.Clone(mine)
		oneIn := []int{1, 5, 200}[round%3]
		for _, hash := range slices.Sorted(maps.Keys(mine)) {
			switch random.IntN(4 * oneIn) {
			case 0:
				delete(mine, hash)
			case 1:
				delete(theirs, hash)
			case 2:
				mine[hash]++
			case 3:
				theirs[hash]++
			}
		}
		want := maps.Clone(mine)
		for hash, count := range theirs {
			want[hash] = max(want[hash], count)
		}
		run(t, Compare(everything), mine, theirs, []*rand.Rand{nil, random}[round%2])
		require.Equal(t, want, mine, "round %d", round)
	}
}

func TestKeysThatSwappedTheirValuesAreMerged(t *testing.T) {
	mine, theirs := replica{1: 5, 2: 6}, replica{1: 6, 2: 5}
	run(t, Compare(everything), mine, theirs, nil)
	assert.Equal(t, replica{1: 6, 2: 6}, mine)
}

func TestAComparisonCostsWhatDiffers(t *testing.T) {
	const records = 30_000
	random := rand.New(rand.NewPCG(3, 0))
	mine := filled(random, records)
	theirs := maps.Clone(mine)
	assert.Less(t, run(t, Compare(everything), mine, theirs, nil), 200)
	for range records / 1000 {
		theirs[random.Uint64()] = 1
	}
	assert.Less(t, run(t, Compare(everything), mine, theirs, nil), records*recordSize/100)
	assert.Less(t, run(t, Compare(everything), mine, theirs, random), records*recordSize*102/100, "records in no order are sent once")
}

func TestACheckFindsOnlyWhatMergingCannotMend(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	mine := filled(random, 500)
	theirs := maps.Clone(mine)
	theirs[1<<62] = 1 // a new write
	mine[1<<63] = 1   // which the other replica has failed to take
	for _, shuffle := range []*rand.Rand{nil, random} {
		check := CheckPortion(everything)
		run(t, check, mine, theirs, shuffle)
		require.Len(t, check.Unmended, 1)
		assert.True(t, check.Unmended.Contains(1<<63))
	}
}

func TestPortionsGrowToFitTheStore(t *testing.T) {
	const storeBytes = 1 << 30
	var p Portions
	count := 0
	for rest := everything; len(rest) > 0; count++ {
		portion := p.Next(rest, 1)
		bytes := portion.Fraction() * storeBytes
		require.LessOrEqual(t, bytes, 1.01*portionBytes)
		p.Learn(portion, uint64(bytes))
		rest = rest.Without(portion)
	}
	assert.InDelta(t, storeBytes/portionBytes, count, 2)
}

func TestAnAccountForgetsOnlyWhatIsConfirmed(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 0))
	account := Account{Limit: 8}
	var lacking []Write
	var poll Poll
	for serial := uint64(1); serial < 2000; serial++ {
		for range random.IntN(20) {
			lacking = append(lacking, Write{Hash: random.Uint64()})
			account.AddWrite(lacking[len(lacking)-1])
		}
		offer, err := DecodeOffer(account.Offer(poll, serial, everything).Encode())
		require.NoError(t, err)
		require.LessOrEqual(t, max(len(offer.Writes), len(offer.Spans)), account.Limit)
		offered := offer.Spans.Union(SpansOf(offer.Writes))
		require.True(t, offered.Covers(SpansOf(lacking)...))
		require.Equal(t, offered, account.Owed())
		switch random.IntN(3) {
		case 0: // the offer is lost
		case 1:
			lacking = lacking[:len(lacking)/2]
			poll = Poll{Confirms: serial, Except: SpansOf(lacking)}
		case 2:
			lacking = nil
			poll = Poll{Confirms: serial}
		}
	}
	account.Offer(Poll{Confirms: 1999}, 2000, everything)
	assert.Empty(t, account.Owed())
}

func TestALogSaysWhenItHasOverflowedAndNeverAllocates(t *testing.T) {
	log := NewLog(8)
	stamp := guard.NewStamp(1, 2, 3)
	assert.Zero(t, testing.AllocsPerRun(20, func() { log.Add(7, &stamp) }))
	logged, overflowed := log.Take()
	assert.True(t, overflowed)

	recent := NewRecent(64)
	recent.Add(logged[0].Write())
	assert.True(t, recent.Has(logged[1].Write()))
	assert.False(t, recent.Has((&Logged{7, guard.NewStamp(2, 2, 3)}).Write()))
	unstamped := (&Logged{hash: 7}).Write()
	recent.Add(unstamped)
	assert.False(t, recent.Has(unstamped), "without a stamp, nothing tells two writes to a key apart")
}

func FuzzMessages(f *testing.F) {
	spans := ring.Spans{{First: 3, Last: 3}, {First: 9, Last: math.MaxUint64}}
	f.Add(EncodeQuestions([]Question{{Spans: spans, Parts: 4}}))
	f.Add(Offer{Serial: 1, Writes: []Write{{1, 2}}, Spans: spans}.Encode())
	f.Add(EncodeDebts([]Debt{{To: "a", Spans: spans}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if questions, asked, err := DecodeQuestions(data); err == nil {
			require.Equal(t, asked, slices.Concat(Groups(questions)...).Union(nil))
		}
		if offer, err := DecodeOffer(data); err == nil {
			require.Equal(t, offer.Spans.Union(nil), offer.Spans)
		}
		if debts, err := DecodeDebts(data); err == nil {
			again, err := DecodeDebts(EncodeDebts(debts))
			require.NoError(t, err)
			require.Equal(t, debts, again)
		}
	})
}

// BenchmarkLog is what repair adds to the guard of a write.
func BenchmarkLog(b *testing.B) {
	log := NewLog(1 << 15)
	stamp := guard.NewStamp(1, 2, 3)
	b.ReportAllocs()
	for hash := uint64(0); b.Loop(); hash++ {
		if filling := log.Add(hash, &stamp); filling {
			log.Take()
		}
	}
}
