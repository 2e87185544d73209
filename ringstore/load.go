package ringstore

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
)

// Limits on the load reports that are held at one time.
const (
	MaxReporters = 2 * ring.MaxNodes // of one ring
	maxRingLoad  = 64 << 20          // bytes
	maxAllLoad   = 256 << 20
)

// Loads holds each reporter's latest report until it expires. With an embedded
// etcd they are only in memory. Otherwise memory is a cache of what
// coordinators share through etcd. It is safe for concurrent use.
type Loads struct {
	s      *Store
	period time.Duration

	mu      sync.Mutex
	ledgers map[string]*ledger // by the ring's uid
	bytes   int
	history history
}

// ledger has one ring's reports.
type ledger struct {
	entries map[string]entry // by reporter
	bytes   int
	// busy counts the reports that are not idle.
	busy int
	// read is when all of it was last read from etcd.
	read time.Time
}

type entry struct {
	storedLoad
	expires time.Time
	// revision is the one at which etcd stored it.
	revision int64
}

// storedLoad is the value of a load key.
type storedLoad struct {
	*transition.LoadReport
	Time time.Time `json:"time"`
}

// Loads returns an empty holder for reports that come once a period. Call its
// Sweep as often.
func (s *Store) Loads(period time.Duration) *Loads {
	return &Loads{s: s, period: period, ledgers: map[string]*ledger{}, history: history{limit: maxLoadHistory}}
}

func (l *Loads) life() time.Duration { return transition.LoadLife * l.period }

// Put replaces a reporter's last report, whichever coordinator took that. While
// a ring has no load, an idle report is not kept.
func (l *Loads) Put(ctx context.Context, r *ring.Ring, report *transition.LoadReport) error {
	uid, e := r.UID(), entry{storedLoad: storedLoad{report, time.Now().UTC()}}
	if !l.s.onlyWriter {
		return l.share(ctx, r, e)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	keep, err := l.admits(uid, report)
	if keep {
		l.set(uid, e)
	}
	return err
}

// Get returns the reports on a ring that any coordinator has taken, by
// reporter, and when the newest was stored.
func (l *Loads) Get(ctx context.Context, r *ring.Ring) (reports []*transition.LoadReport, newest time.Time, err error) {
	if !l.s.onlyWriter {
		if err := l.refresh(ctx, r.UID(), true); err != nil {
			return nil, newest, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, e := range l.ledger(r.UID()).entries {
		if now.Before(e.expires) {
			if reports = append(reports, e.LoadReport); e.Time.After(newest) {
				newest = e.Time
			}
		}
	}
	slices.SortFunc(reports, func(a, b *transition.LoadReport) int { return strings.Compare(a.Reporter, b.Reporter) })
	return reports, newest, nil
}

// Sweep frees what has expired.
func (l *Loads) Sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(l.ledgers, func(uid string, g *ledger) bool {
		for reporter, e := range g.entries {
			if !now.Before(e.expires) {
				l.drop(uid, reporter)
			}
		}
		return len(g.entries) == 0
	})
}

// The methods below need the lock.

func (l *Loads) ledger(uid string) *ledger {
	if l.ledgers[uid] == nil {
		l.ledgers[uid] = &ledger{entries: map[string]entry{}}
	}
	return l.ledgers[uid]
}

// admits reports whether a report is to be kept. One that is no larger than the
// reporter's last always fits.
func (l *Loads) admits(uid string, report *transition.LoadReport) (bool, error) {
	g, growth := l.ledger(uid), sizeOf(report)
	last, known := g.entries[report.Reporter]
	if known {
		growth -= sizeOf(last.LoadReport)
	}
	switch {
	case report.Idle() && g.busy == 0:
		return false, nil
	case !known && len(g.entries) >= MaxReporters:
		return false, refusal.Limit.Errorf("the ring has %d reporters, which is the limit: give each a name that stays the same, or let fewer report", MaxReporters)
	case growth > 0 && (g.bytes+growth > maxRingLoad || l.bytes+growth > maxAllLoad):
		return false, refusal.Limit.Errorf("load reports may take %d MiB for one ring and %d MiB for all: let fewer report", maxRingLoad>>20, maxAllLoad>>20)
	}
	return true, nil
}

// set keeps an entry for another life, unless a newer one came first.
func (l *Loads) set(uid string, e entry) {
	if l.ledger(uid).entries[e.Reporter].revision > e.revision {
		return
	}
	l.drop(uid, e.Reporter)
	e.expires = time.Now().Add(l.life())
	l.ledger(uid).entries[e.Reporter] = e
	l.count(uid, e, 1)
}

func (l *Loads) drop(uid, reporter string) {
	if e, ok := l.ledger(uid).entries[reporter]; ok {
		delete(l.ledger(uid).entries, reporter)
		l.count(uid, e, -1)
	}
}

func (l *Loads) count(uid string, e entry, sign int) {
	g, size := l.ledger(uid), sign*sizeOf(e.LoadReport)
	if g.bytes, l.bytes = g.bytes+size, l.bytes+size; !e.Idle() {
		g.busy += sign
	}
}

// sizeOf estimates the memory that a report takes.
func sizeOf(r *transition.LoadReport) int {
	size := 256 + len(r.Reporter) + len(r.Rates)
	for _, key := range r.Keys {
		size += 32 + len(key.Key)
	}
	return size
}
