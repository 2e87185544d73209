package node

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/ringward/ringward/client/internal/handoff"
)

// requestState is what all copies of one Request share, so that it ends exactly once.
//
// To spare the guard an allocation, the shared word is used again: it is the span's own
// if no other request runs there, and otherwise comes from a pool. Ending a
// request raises the word's generation, so a copy that outlives its request cannot
// touch the next one that gets the word.
type requestState struct {
	// word holds a generation, above the bits of the running request's faults.
	word       *atomic.Uint64
	generation uint64
}

// faults is a set of reasons why a write must not be acknowledged.
type faults uint64

const (
	// uncommitted says that the last Commit failed.
	uncommitted faults = 1 << iota
	// unstamped says that Stamp was called, and had no stamp to give.
	unstamped
	// declined says that the handler behind Guard has not answered with a success.
	declined

	faultBits = iota
)

// A word starts at a random generation, since the load counter draws its sample by that.
var words = sync.Pool{New: func() any {
	word := new(atomic.Uint64)
	word.Store(rand.Uint64() << faultBits)
	return word
}}

func newRequestState() requestState { return stateIn(words.Get().(*atomic.Uint64)) }

// stateIn takes a word that no running request has.
func stateIn(word *atomic.Uint64) requestState {
	return requestState{word: word, generation: word.Load() >> faultBits}
}

// recycle is for the one call that has ended a request of this span.
func (s requestState) recycle(served *handoff.ServedSpan) {
	if s.word != &served.LoneRequest {
		words.Put(s.word)
	}
}

// load returns the request's faults, and whether it has yet to end.
func (s requestState) load() (_ faults, running bool) {
	value := s.word.Load()
	if value>>faultBits != s.generation {
		return 0, false
	}
	return faults(value & (1<<faultBits - 1)), true
}

// with returns the word's value while the request runs with these faults.
func (s requestState) with(f faults) uint64 { return s.generation<<faultBits | uint64(f) }

func (s requestState) addFault(f faults) { s.changeFaults(func(old faults) faults { return old | f }) }

func (s requestState) clearFault(f faults) {
	s.changeFaults(func(old faults) faults { return old &^ f })
}

// changeFaults does nothing once the request has ended.
func (s requestState) changeFaults(change func(faults) faults) {
	for {
		old, running := s.load()
		if !running || s.word.CompareAndSwap(s.with(old), s.with(change(old))) {
			return
		}
	}
}

// end returns the request's faults, and true, to the one call that ends it.
func (s requestState) end() (_ faults, first bool) {
	for {
		f, running := s.load()
		if !running {
			return 0, false
		}
		if s.word.CompareAndSwap(s.with(f), (s.generation+1)<<faultBits) {
			return f, true
		}
	}
}
