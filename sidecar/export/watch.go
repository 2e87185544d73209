package export

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

// Watch keeps the file current until ctx ends, and then returns nil. It outlasts
// coordinator outages, mends edits of the servers, and tries again what fails.
// It ends with an error if the first export is refused, since the options are
// then likely wrong; if another watch wants something else of the same pool; if
// the file is gone; and if another ring takes the name.
func Watch(ctx context.Context, config Config, follow client.Config) error {
	follower, err := client.Dial(ctx, follow)
	if err == nil {
		defer follower.Close()
		w := watcher{exporter: newExporter(config), follower: follower}
		w.isWatch = true
		err = w.loop(ctx)
		w.watchLock.release()
	}
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

type watcher struct {
	*exporter
	follower *client.Client
	// tried is the epoch of the last attempt, and exported that of the last success.
	tried, exported uint64
	triedAt         time.Time
	// complaint is what the operator was told of the last attempt, if that failed.
	complaint string
	// trouble is what the operator was last told about the coordinator, if it still holds.
	trouble string
	// goneSince and replacedSince are when those faults were first seen, or zero.
	goneSince, replacedSince time.Time
}

func (w *watcher) loop(ctx context.Context) error {
	epochs := w.follower.Watch(ctx)
	tick := time.NewTicker(min(time.Second, w.Recheck))
	defer tick.Stop()
	for ctx.Err() == nil {
		status := w.follower.Status()
		if err := w.checkContact(status); err != nil {
			return err
		}
		if w.isDue(status) {
			if err := w.attempt(ctx); err != nil {
				return err
			}
		}
		select {
		case <-epochs:
		case <-tick.C:
		}
	}
	return nil
}

func (w *watcher) isDue(status client.Status) bool {
	if status.Epoch != w.tried {
		return true
	}
	// Out of contact, an edit by hand may be newer than the ring that is known here.
	worthChecking := status.Connected || w.exported != w.tried
	return worthChecking && time.Since(w.triedAt) >= w.Recheck
}

// attempt exports once, and returns only an error that ends the watch.
func (w *watcher) attempt(ctx context.Context) error {
	first, previous := w.tried == 0, w.complaint
	result, err := w.export(ctx, func() (*ring.Ring, error) {
		r := w.follower.Ring()
		w.tried = r.Epoch()
		return r, nil
	})
	w.triedAt = time.Now()
	if !errors.Is(err, errGone) {
		w.goneSince = time.Time{}
	} else if w.persists(&w.goneSince) {
		return fmt.Errorf("%w: restore the file, and start the export again", err)
	}
	switch {
	case err == nil:
		w.complaint = ""
		return w.succeeded(result, previous != "")
	case errors.Is(err, errWatched), first && !mayPass(err):
		return err
	case errors.Is(err, adopt.ErrMoving):
		w.complaint = fmt.Sprintf("Epoch %d is between two configs, so %s stays as it is.", w.tried, w.Output)
	case ctx.Err() != nil:
		w.complaint = fmt.Sprintf("Epoch %d: %v.", w.tried, err)
	default:
		w.complaint = fmt.Sprintf("Epoch %d: %v; trying again every %s.", w.tried, err, w.Recheck)
	}
	if w.complaint != previous {
		w.Notify(w.complaint)
	}
	return nil
}

// mayPass reports whether an export can succeed later with the same options.
func mayPass(err error) bool {
	_, commandFailed := errors.AsType[*execError](err)
	return commandFailed || errors.Is(err, adopt.ErrMoving) || errors.Is(err, errLocked) || errors.Is(err, errChangedMeanwhile)
}

func (w *watcher) succeeded(result Result, afterFailure bool) error {
	sameEpoch := result.Epoch == w.exported
	w.exported = result.Epoch
	if sameEpoch && result.Changed {
		w.notifyf("%s did not match the ring or its base, and is mended.", result.File)
	}
	isNews := !sameEpoch || result.Changed || result.Ran || afterFailure
	if !isNews {
		return nil
	}
	return w.Report(result)
}

// persists notes that a fault is seen, and reports whether it has lasted for a
// whole Recheck. Shorter ones come from an editor that is saving, or from one
// coordinator that is behind.
func (w *watcher) persists(since *time.Time) bool {
	if since.IsZero() {
		*since = time.Now()
	}
	return time.Since(*since) >= w.Recheck
}

// checkContact tells when an outage begins and ends. It fails once the ring has
// been replaced. One that is only missing may yet come back from a backup.
func (w *watcher) checkContact(status client.Status) error {
	code, trouble := admin.StatusOf(status.Err), ""
	missing := code == http.StatusNotFound
	replaced := errors.Is(status.Err, client.ErrMismatch) && !missing
	if status.Connected || missing {
		w.replacedSince = time.Time{}
	}
	switch {
	case status.Err == nil:
	case replaced && w.persists(&w.replacedSince):
		return fmt.Errorf("ring %s was deleted and made again, or went back to an older epoch (%w): "+
			"%s stays as it is; check the ring, and start the export again to follow it", w.follower.Ring().Name(), status.Err, w.Output)
	case missing:
		trouble = "The ring is gone"
	case replaced || code == http.StatusUnauthorized || code == http.StatusForbidden:
		trouble = "Refused"
	default:
		trouble = "Out of contact"
	}
	switch trouble {
	case w.trouble:
	case "":
		w.Notify("In contact again.")
	default:
		w.notifyf("%s, and still trying: %v", trouble, status.Err)
	}
	w.trouble = trouble
	return nil
}
