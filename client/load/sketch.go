package load

import (
	"strings"

	"github.com/ringward/ringward/ring/traffic"
)

const (
	bucketBits     = 8
	slotsPerBucket = 4
)

// sketch finds the keys with the most requests in fixed memory, by a variant of
// the Misra-Gries algorithm. A key's hash picks a bucket of a few slots. If the key
// has a slot there, its requests add to that slot's votes. If not, they take votes
// from the slot that has the fewest, and the slot itself once those run out. So a
// key keeps its slot if it has more requests than the bucket's keys that have none.
type sketch struct {
	slots [slotsPerBucket << bucketBits]slot
	// names has each slot's key, or is nil.
	names []name
}

type slot struct {
	hash uint64
	// count is the key's weight since it got the slot.
	count, votes uint64
}

// name is a key's text, copied so that the sketch keeps no reference to the key.
type name struct {
	size uint8
	text [traffic.MaxKeyBytes]byte
}

// keyCount is a key with its requests.
type keyCount struct {
	hash     uint64
	key      string
	requests float64
}

func newSketch(names bool) (s sketch) {
	if names {
		s.names = make([]name, len(s.slots))
	}
	return s
}

func (s *sketch) add(key string, hash, weight uint64) {
	// The hash is hashed again, since only a few of its bits may vary on an adopted ring.
	first := int(hash*goldenRatio>>(64-bucketBits)) * slotsPerBucket
	weakest := first
	for i := first; i < first+slotsPerBucket; i++ {
		at := &s.slots[i]
		if at.hash == hash && at.count > 0 {
			at.count, at.votes = at.count+weight, at.votes+weight
			return
		}
		if at.votes < s.slots[weakest].votes {
			weakest = i
		}
	}
	if at := &s.slots[weakest]; at.votes > weight {
		at.votes -= weight
		return
	}
	s.slots[weakest] = slot{hash, weight, weight}
	if s.names != nil {
		n := &s.names[weakest]
		n.size = uint8(copy(n.text[:], key))
	}
}

// take returns the keys that hold slots, and starts afresh.
func (s *sketch) take() (keys []keyCount) {
	for i, at := range &s.slots {
		if at.count == 0 {
			continue
		}
		h := keyCount{hash: at.hash, requests: float64(at.count)}
		if s.names != nil {
			h.key = strings.ToValidUTF8(string(s.names[i].text[:s.names[i].size]), "?")
		}
		keys = append(keys, h)
	}
	clear(s.slots[:])
	return keys
}
