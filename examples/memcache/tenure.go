package memcache

import (
	"maps"
	"sort"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"

	"github.com/ringward/ringward/ring"
)

// view is an epoch with what the cache has learned on the way to it.
type view struct {
	*ring.Ring
	servers map[string]*gomemcache.Client // by address
	tenures []tenure                      // cover the hash space
	// phaseBegan is on this process's monotonic clock.
	phaseBegan time.Time
}

// tenure says, for each node that takes a span's writes, the epoch since which it
// has without a break. An older entry may have missed a write or a delete.
type tenure struct {
	ring.Span
	since map[string]uint64
}

func (v *view) since(hash uint64, node string) uint64 {
	return v.tenures[sort.Search(len(v.tenures), func(i int) bool { return v.tenures[i].Last >= hash })].since[node]
}

// beginningOf returns when the phase of a later epoch began. The epoch's own time
// is from another machine's clock, so it counts only if the cache was not following.
func (v *view) beginningOf(r *ring.Ring) time.Time {
	now := time.Now()
	following := v.Ring != nil && r.Epoch() == v.Epoch()+1
	switch {
	case !following:
		return now.Add(-max(now.Sub(r.Time()), 0))
	case r.Phase() == v.Phase():
		return v.phaseBegan
	}
	return now
}

// next returns the view of a later epoch. Where it has not seen what came
// between, it goes by the range's version, which costs misses and nothing else.
func (v *view) next(r *ring.Ring, timeout time.Duration) *view {
	next, seen := &view{Ring: r, servers: map[string]*gomemcache.Client{}}, uint64(0)
	if v.Ring != nil {
		seen = v.Epoch()
	}
	next.phaseBegan = v.beginningOf(r)
	for _, before := range v.tenures {
		for rg := range r.Within(before.Span) {
			now := tenure{rg.Span, before.since}
			if rg.Version > seen {
				now.since = map[string]uint64{}
				for _, id := range rg.Writers(r.Phase()) {
					if now.since[id] = before.since[id]; now.since[id] == 0 || r.Epoch() != seen+1 {
						now.since[id] = rg.Version
					}
				}
			}
			if n := len(next.tenures); n > 0 && maps.Equal(next.tenures[n-1].since, now.since) {
				next.tenures[n-1].Last = now.Last
			} else {
				next.tenures = append(next.tenures, now)
			}
		}
	}
	for _, n := range r.Nodes() {
		if next.servers[n.Addr] = v.servers[n.Addr]; next.servers[n.Addr] == nil {
			next.servers[n.Addr] = gomemcache.NewFromSelector(server(n.Addr))
			next.servers[n.Addr].Timeout = timeout
		}
	}
	return next
}
