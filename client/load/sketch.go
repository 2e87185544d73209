package load

import (
	"strings"

	"github.com/ringward/ringward/ring/traffic"
)

const (
	bucketBits = 8
	ways       = 4
)

// sketch finds the heaviest keys in fixed memory. Each bucket holds a vote: a
// key that has no slot takes votes from the weakest that has, and its slot once
// they run out. A key keeps its slot if it outweighs the bucket's strays.
type sketch struct {
	slots [ways << bucketBits]slot
	// names has each slot's key, or is nil.
	names []name
}

type slot struct {
	hash uint64
	// count is the key's weight since it got the slot.
	count, votes uint64
}

type name struct {
	size uint8
	text [traffic.MaxLoadKey]byte
}

// heavy is a key with its requests.
type heavy struct {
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
	first := int(hash*golden>>(64-bucketBits)) * ways // an adopted ring's hashes have few bits that vary
	weakest := first
	for i := first; i < first+ways; i++ {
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
func (s *sketch) take() (keys []heavy) {
	for i, at := range &s.slots {
		if at.count == 0 {
			continue
		}
		h := heavy{hash: at.hash, requests: float64(at.count)}
		if s.names != nil {
			h.key = strings.ToValidUTF8(string(s.names[i].text[:s.names[i].size]), "?")
		}
		keys = append(keys, h)
	}
	clear(s.slots[:])
	return keys
}
