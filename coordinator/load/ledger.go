// Package load keeps what a coordinator knows of load: each reporter's latest
// report, and the load that recent plans were made with. It decides nothing from
// them; those rules are in transition/balance.
package load

import (
	"context"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition/balance"
)

// Ledger holds each reporter's latest report until it expires. A coordinator
// that is its store's only writer gets every report itself, and keeps them in
// memory alone. Several coordinators share theirs through etcd, and memory is
// then a cache. A Ledger is safe for concurrent use.
type Ledger struct {
	memory *memory
	// inEtcd is nil if this coordinator is the only writer.
	inEtcd *etcdLedger
}

// NewLedger returns an empty ledger for reports that come once a period. Call
// its Sweep as often.
func NewLedger(store *ringstore.Store, period time.Duration) *Ledger {
	l := &Ledger{memory: newMemory(balance.ReportPeriods * period)}
	if !store.OnlyWriter() {
		l.inEtcd = &etcdLedger{store: store, period: period, memory: l.memory, history: history{limit: maxHistoryBytes}}
	}
	return l
}

// Put replaces a reporter's last report, whichever coordinator took that. While
// a ring has no load, an idle report is not kept.
func (l *Ledger) Put(ctx context.Context, r *ring.Ring, report *balance.Report) error {
	e := entry{record: record{Report: report, Time: time.Now().UTC()}}
	if l.inEtcd != nil {
		return l.inEtcd.put(ctx, r, e)
	}
	return l.memory.offer(r.UID(), e)
}

// Get returns the reports on a ring that any coordinator has taken, sorted by
// reporter, and when the newest was stored.
func (l *Ledger) Get(ctx context.Context, r *ring.Ring) (reports []*balance.Report, newest time.Time, err error) {
	if l.inEtcd != nil {
		if err := l.inEtcd.refresh(ctx, r.UID()); err != nil {
			return nil, time.Time{}, err
		}
	}
	reports, newest = l.memory.reports(r.UID())
	return reports, newest, nil
}

// Sweep frees the memory of the reports that have expired.
func (l *Ledger) Sweep() { l.memory.sweep() }
