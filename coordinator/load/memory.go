package load

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition/balance"
)

// Limits on the reports that are held at one time.
const (
	maxReporters  = 2 * ring.MaxNodes // of one ring
	maxRingBytes  = 64 << 20
	maxTotalBytes = 256 << 20
)

// record is a report with the time at which it was stored. As JSON, it is the
// value of a load key in etcd.
type record struct {
	*balance.Report
	Time time.Time `json:"time"`
}

type entry struct {
	record
	expires time.Time
	// revision is the one at which etcd stored the record, or zero if it is not shared.
	revision int64
}

// memory holds the reports of all rings within the limits. It does no I/O, and
// is safe for concurrent use.
type memory struct {
	// ttl is how long a report counts.
	ttl time.Duration

	mu    sync.Mutex
	rings map[string]*ringReports // by the ring's uid
	bytes int
}

type ringReports struct {
	entries map[string]entry // by reporter
	bytes   int
	// busy counts the reports that are not idle.
	busy int
	// refreshed is when they were last compared with etcd's.
	refreshed time.Time
}

func newMemory(ttl time.Duration) *memory {
	return &memory{ttl: ttl, rings: map[string]*ringReports{}}
}

// reports returns those that have not expired, sorted by reporter.
func (m *memory) reports(uid string) (reports []*balance.Report, newest time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for _, e := range m.ringLocked(uid).entries {
		if !now.Before(e.expires) {
			continue
		}
		reports = append(reports, e.Report)
		if e.Time.After(newest) {
			newest = e.Time
		}
	}
	slices.SortFunc(reports, func(a, b *balance.Report) int { return strings.Compare(a.Reporter, b.Reporter) })
	return reports, newest
}

// offer keeps an entry if it is worth keeping and fits.
func (m *memory) offer(uid string, e entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	keep, err := m.admitsLocked(uid, e.Report)
	if keep {
		m.setLocked(uid, e)
	}
	return err
}

// admits reports whether offer would keep a report. It also returns the one that
// it would replace, if any.
func (m *memory) admits(uid string, report *balance.Report) (keep bool, last *balance.Report, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	keep, err = m.admitsLocked(uid, report)
	return keep, m.ringLocked(uid).entries[report.Reporter].Report, err
}

// set keeps an entry that etcd has, whatever the limits.
func (m *memory) set(uid string, e entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setLocked(uid, e)
}

// beginRefresh reports whether a ring's reports were last compared with etcd's
// at least maxAge ago. If so, it notes that they are being compared now.
func (m *memory) beginRefresh(uid string, maxAge time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	reports, now := m.ringLocked(uid), time.Now()
	if now.Sub(reports.refreshed) < maxAge {
		return false
	}
	reports.refreshed = now
	return true
}

// reconcile renews the entries that etcd lists, and drops those that it has
// lost. It returns the oldest listed revision that memory lacks, or zero.
func (m *memory) reconcile(uid string, listing ringstore.LoadListing) (oldestMissing int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entries := m.ringLocked(uid).entries
	for reporter, revision := range listing.Written {
		if e := entries[reporter]; e.revision == revision {
			m.setLocked(uid, e)
		} else if oldestMissing == 0 || revision < oldestMissing {
			oldestMissing = revision
		}
	}
	for reporter, e := range entries {
		_, listed := listing.Written[reporter]
		writtenSince := e.revision > listing.Revision
		if !listed && !writtenSince {
			m.dropLocked(uid, reporter)
		}
	}
	return oldestMissing
}

func (m *memory) sweep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for uid, reports := range m.rings {
		for reporter, e := range reports.entries {
			if !now.Before(e.expires) {
				m.dropLocked(uid, reporter)
			}
		}
		if len(reports.entries) == 0 {
			delete(m.rings, uid)
		}
	}
}

func (m *memory) ringLocked(uid string) *ringReports {
	if m.rings[uid] == nil {
		m.rings[uid] = &ringReports{entries: map[string]entry{}}
	}
	return m.rings[uid]
}

// admitsLocked never refuses a report that is no larger than the reporter's last.
func (m *memory) admitsLocked(uid string, report *balance.Report) (bool, error) {
	reports := m.ringLocked(uid)
	if report.Idle() && reports.busy == 0 {
		return false, nil
	}
	growth := sizeOf(report)
	if last, known := reports.entries[report.Reporter]; known {
		growth -= sizeOf(last.Report)
	} else if len(reports.entries) >= maxReporters {
		return false, refusal.Limit.Errorf("the ring has %d reporters, which is the limit: "+
			"give each a name that stays the same, or let fewer report", maxReporters)
	}
	overLimit := reports.bytes+growth > maxRingBytes || m.bytes+growth > maxTotalBytes
	if growth > 0 && overLimit {
		return false, refusal.Limit.Errorf("load reports may take %d MiB for one ring and %d MiB for all: let fewer report",
			maxRingBytes>>20, maxTotalBytes>>20)
	}
	return true, nil
}

// setLocked keeps an entry for a whole ttl from now, unless a newer one came first.
func (m *memory) setLocked(uid string, e entry) {
	reports := m.ringLocked(uid)
	if reports.entries[e.Reporter].revision > e.revision {
		return
	}
	m.dropLocked(uid, e.Reporter)
	e.expires = time.Now().Add(m.ttl)
	reports.entries[e.Reporter] = e
	size := sizeOf(e.Report)
	reports.bytes += size
	m.bytes += size
	if !e.Idle() {
		reports.busy++
	}
}

func (m *memory) dropLocked(uid, reporter string) {
	reports := m.ringLocked(uid)
	e, ok := reports.entries[reporter]
	if !ok {
		return
	}
	delete(reports.entries, reporter)
	size := sizeOf(e.Report)
	reports.bytes -= size
	m.bytes -= size
	if !e.Idle() {
		reports.busy--
	}
}

// sizeOf estimates the memory that a report takes.
func sizeOf(r *balance.Report) int {
	const perReport, perKey = 256, 32
	size := perReport + len(r.Reporter) + len(r.Rates)
	for _, key := range r.Keys {
		size += perKey + len(key.Key)
	}
	return size
}
