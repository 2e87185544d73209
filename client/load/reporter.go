package load

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

// firstPeriod lasts until the coordinator has said how often it wants reports.
const firstPeriod = time.Second

// Config has a usable zero value.
type Config struct {
	// Name tells this reporter's reports from others'. The default is random. One
	// that survives a restart spares the balancer waiting for the old process.
	Name string
	// SendKeys adds the hot keys' text, up to 255 bytes, to their hashes.
	// Whoever may read the ring can then read them.
	SendKeys bool
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Reporter counts requests, and reports their rates in the background.
type Reporter struct {
	*counter
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start begins to report on a ring, of which r may be any epoch. The admin
// client needs the node role, and must stay open until Close.
func Start(a *admin.Client, r *ring.Ring, config Config) *Reporter {
	config.Name = cmp.Or(config.Name, "client-"+rand.Text()[:12])
	config.Logger = cmp.Or(config.Logger, slog.Default())
	m := newMeter(r.Settings().Partitions, config.SendKeys)
	ctx, stop := context.WithCancel(context.Background())
	reporter, name, uid, began := &Reporter{counter: m.counter, stop: stop}, r.Name(), r.UID(), time.Now()
	reporter.tasks.Go(func() {
		period, loggedStatus := firstPeriod, 0
		for wait := period; ; {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return
			}
			now := time.Now()
			report := m.report(now.Sub(began))
			report.Reporter, report.UID = config.Name, uid
			began = now
			receipt, err := a.ReportLoad(ctx, name, report)
			// The ring's client logs an outage. This logs only a refusal, and only once
			// for as long as it lasts.
			status := admin.StatusOf(err)
			switch {
			case err == nil:
				period, loggedStatus = max(time.Duration(receipt.Every), time.Millisecond), 0
			case status/100 == 4 && status != loggedStatus:
				loggedStatus = status
				config.Logger.Warn("the coordinator refuses load reports", "error", err)
			}
			wait = max(period-time.Since(now), period/2)
		}
	})
	return reporter
}

// Close stops reporting. The last report expires by itself.
func (r *Reporter) Close() {
	r.stop()
	r.tasks.Wait()
}
