package memcache

import (
	"maps"
	"sort"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"

	"github.com/ringward/ringward/ring"
)

// view is an epoch, with what the cache has learned from the epochs before it.
// It is never modified.
type view struct {
	*ring.Ring
	// servers are the members' clients, by address.
	servers map[string]*gomemcache.Client
	// tenures are sorted, and cover the hash space.
	tenures []tenure
	// phaseBegan is on this process's monotonic clock.
	phaseBegan time.Time
}

// tenure says since which epoch each node has taken a span's writes without a break.
// Say a range leaves node a in epoch 5 and returns in epoch 9. What a stored before
// epoch 9 may have been overwritten or deleted elsewhere, so it must not be served.
type tenure struct {
	ring.Span
	since map[string]uint64 // by node id
}

// emptyView is the view before the first epoch. It has no ring.
func emptyView() *view { return &view{tenures: []tenure{{Span: ring.Everything}}} }

// writtenSince returns the epoch since which a node has taken all writes to a hash.
func (v *view) writtenSince(hash uint64, node string) uint64 {
	i := sort.Search(len(v.tenures), func(i int) bool { return v.tenures[i].Last >= hash })
	return v.tenures[i].since[node]
}

// next returns the view of a later epoch.
func (v *view) next(r *ring.Ring, timeout time.Duration) *view {
	return &view{
		Ring:       r,
		servers:    v.serversOf(r, timeout),
		tenures:    v.tenuresOf(r),
		phaseBegan: v.phaseBeginningOf(r),
	}
}

// lastSeen is the view's epoch, or zero for the empty view.
func (v *view) lastSeen() uint64 {
	if v.Ring == nil {
		return 0
	}
	return v.Epoch()
}

// isJustBefore reports whether the cache has missed no epoch between this view and r.
func (v *view) isJustBefore(r *ring.Ring) bool { return v.Ring != nil && r.Epoch() == v.Epoch()+1 }

// serversOf keeps the clients of the members that stay, and makes those of new ones.
func (v *view) serversOf(r *ring.Ring, timeout time.Duration) map[string]*gomemcache.Client {
	servers := map[string]*gomemcache.Client{}
	for _, n := range r.Nodes() {
		server := v.servers[n.Addr]
		if server == nil {
			server = gomemcache.NewFromSelector(address(n.Addr))
			server.Timeout = timeout
		}
		servers[n.Addr] = server
	}
	return servers
}

func (v *view) tenuresOf(r *ring.Ring) []tenure {
	var tenures []tenure
	for _, before := range v.tenures {
		for rg := range r.Within(before.Span) {
			since := v.sinceOf(r, rg, before)
			// Neighbours that say the same are joined, or the list would grow with every move.
			last := len(tenures) - 1
			if last >= 0 && maps.Equal(tenures[last].since, since) {
				tenures[last].Last = rg.Last
			} else {
				tenures = append(tenures, tenure{Span: rg.Span, since: since})
			}
		}
	}
	return tenures
}

// sinceOf returns since when each writer of a range has been one. If the cache has
// missed epochs, the range may have been away in between. It then counts from the
// range's version, which can cost misses but never serves an old entry.
func (v *view) sinceOf(r *ring.Ring, rg ring.Range, before tenure) map[string]uint64 {
	if rg.Version <= v.lastSeen() {
		return before.since // nothing has touched the range
	}
	since := map[string]uint64{}
	for _, id := range rg.Writers(r.Phase()) {
		earlier, wasWriter := before.since[id]
		if wasWriter && v.isJustBefore(r) {
			since[id] = earlier
		} else {
			since[id] = rg.Version
		}
	}
	return since
}

// phaseBeginningOf returns when the phase of a later epoch began. The epoch's own time
// is from another machine's clock, so it counts only if the cache has missed epochs.
func (v *view) phaseBeginningOf(r *ring.Ring) time.Time {
	now := time.Now()
	switch {
	case !v.isJustBefore(r):
		age := max(now.Sub(r.Time()), 0)
		return now.Add(-age)
	case r.Phase() == v.Phase():
		return v.phaseBegan
	}
	return now
}
