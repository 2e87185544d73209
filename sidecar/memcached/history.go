package memcached

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

const (
	// recentEpochs are kept in memory. Older ones are asked of a coordinator.
	recentEpochs = 16
	// longestLookBack is how many epochs are searched to show that a server has kept a span.
	longestLookBack = 256
	// coordinatorTimeout bounds one call to the coordinators.
	coordinatorTimeout = 10 * time.Second
)

var errForgotten = errors.New("the ring's history lacks that epoch")

// history says what a server held in past epochs, also those from before the proxy started.
type history struct {
	admin *admin.Client
	name  string

	mu     sync.Mutex
	recent map[uint64]*ring.Ring
}

func (h *history) remember(r *ring.Ring) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent[r.Epoch()] = r
	maps.DeleteFunc(h.recent, func(epoch uint64, _ *ring.Ring) bool { return epoch+recentEpochs <= r.Epoch() })
}

// inMemory returns a recent epoch, or nil.
func (h *history) inMemory(epoch uint64) *ring.Ring {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.recent[epoch]
}

func (h *history) at(ctx context.Context, epoch uint64) (*ring.Ring, error) {
	if r := h.inMemory(epoch); r != nil {
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	r, err := h.admin.Snapshot(ctx, h.name, admin.When{Epoch: epoch})
	status := admin.StatusOf(err)
	if status == http.StatusNotFound || status == http.StatusGone {
		return nil, errForgotten
	}
	if err != nil {
		return nil, fmt.Errorf("reading epoch %d from a coordinator: %w", epoch, err)
	}
	return r, nil
}

// gained returns the spans that a server holds in the epoch until, and has not held in
// every epoch from since on. Where history does not reach, that is everything.
func (h *history) gained(ctx context.Context, addr string, since, until uint64) (ring.Spans, error) {
	everything := ring.Spans{ring.Everything}
	if since == 0 || until-since > longestLookBack {
		return everything, nil
	}
	var held, kept ring.Spans
	for epoch := until; epoch >= since; epoch-- {
		r, err := h.at(ctx, epoch)
		if errors.Is(err, errForgotten) {
			return everything, nil
		}
		if err != nil {
			return nil, err
		}
		if epoch == until {
			held = heldBy(r, addr)
			kept = held
		} else {
			kept = kept.Without(heldBy(r, addr).Complement())
		}
		if len(kept) == 0 {
			break
		}
	}
	return held.Without(kept), nil
}

// heldBy returns the spans whose entries are current on a server: those that it answers
// for, and those that are being moved away from it. A server that is down holds none.
func heldBy(r *ring.Ring, addr string) (held ring.Spans) {
	isHere := map[string]bool{}
	for _, n := range r.Nodes() {
		if n.Addr == addr && n.Up {
			isHere[n.ID] = true
		}
	}
	startsHere := func(ids []string) bool { return len(ids) > 0 && isHere[ids[0]] }
	for rg := range r.All() {
		if startsHere(rg.Readers(r.Phase())) || startsHere(rg.Owners) {
			held = held.Add(rg.Span)
		}
	}
	return held
}

// answeredThroughout reports whether a server is known to have answered for a hash in all of some epochs.
func (h *history) answeredThroughout(addr string, hash, since, until uint64) bool {
	for epoch := since; epoch <= until; epoch++ {
		r := h.inMemory(epoch)
		if r == nil {
			return false
		}
		owner, _ := r.OwnerOfHash(hash)
		node, _ := r.Node(owner.ID)
		if node.Addr != addr || !node.Up {
			return false
		}
	}
	return true
}
