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
//
// It ends with an error in these cases:
//   - The first export is refused, since the options are then likely wrong.
//   - Another watch exports something else to the same pool.
//   - The file is gone, and held more than the ring can give back.
//   - Another ring takes the ring's name.
func Watch(ctx context.Context, config Config, follow client.Config) error {
	err := watch(ctx, config, follow)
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

	// triedEpoch and triedAt are those of the last attempt.
	triedEpoch uint64
	triedAt    time.Time
	// exportedEpoch is that of the last attempt that succeeded.
	exportedEpoch uint64

	// lastFailure and lastContactProblem are what the operator was last told, so
	// that it is not said again. Each is empty once its problem has passed.
	lastFailure        string
	lastContactProblem string

	outputGone   faultTimer
	ringReplaced faultTimer
}

// faultTimer tells a lasting fault from a short one, such as an editor that is
// saving the file, or one coordinator that is behind the others.
type faultTimer struct{ since time.Time }

// observe notes that the fault is seen, and returns how long it has lasted.
func (f *faultTimer) observe() time.Duration {
	if f.since.IsZero() {
		f.since = time.Now()
	}
	return time.Since(f.since)
}

func (f *faultTimer) reset() { f.since = time.Time{} }

func watch(ctx context.Context, config Config, follow client.Config) error {
	follower, err := client.Dial(ctx, follow)
	if err != nil {
		return err
	}
	defer follower.Close()
	w := watcher{exporter: newExporter(config), follower: follower}
	w.isWatch = true
	defer func() { w.watchLock.release() }() // the lock is taken later

	epochs := follower.Watch(ctx)
	tick := time.NewTicker(min(time.Second, w.Recheck))
	defer tick.Stop()
	for ctx.Err() == nil {
		status := follower.Status()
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

// isDue reports whether it is time for another attempt.
func (w *watcher) isDue(status client.Status) bool {
	if status.Epoch != w.triedEpoch {
		return true
	}
	if time.Since(w.triedAt) < w.Recheck {
		return false
	}
	// Out of contact, an edit by hand may be newer than the ring that is known
	// here, so it is not mended. An export that failed is still tried again.
	hasFailed := w.exportedEpoch != w.triedEpoch
	return status.Connected || hasFailed
}

// attempt exports once, and returns only an error that ends the watch.
func (w *watcher) attempt(ctx context.Context) error {
	isFirst := w.triedEpoch == 0
	result, err := w.export(ctx, func() (*ring.Ring, error) {
		r := w.follower.Ring()
		w.triedEpoch = r.Epoch()
		return r, nil
	})
	w.triedAt = time.Now()

	if errors.Is(err, errOutputGone) {
		goneFor := w.outputGone.observe()
		if goneFor >= w.Recheck {
			return fmt.Errorf("%w: restore the file, and start the export again", err)
		}
	} else {
		w.outputGone.reset()
	}
	switch {
	case err == nil:
		return w.reportSuccess(result)
	case errors.Is(err, errWatched):
		return err
	case isFirst && !isTemporary(err):
		return err
	}
	w.reportFailure(ctx, err)
	return nil
}

// isTemporary reports whether an export can succeed later with the same options.
func isTemporary(err error) bool {
	_, commandFailed := errors.AsType[*commandError](err)
	otherWriter := errors.Is(err, errLocked) || errors.Is(err, errChangedMeanwhile)
	return commandFailed || otherWriter || errors.Is(err, adopt.ErrMoving)
}

// reportSuccess says nothing of a recheck that found all as it was.
func (w *watcher) reportSuccess(result Result) error {
	isNewEpoch := result.Epoch != w.exportedEpoch
	hasRecovered := w.lastFailure != ""
	w.exportedEpoch = result.Epoch
	w.lastFailure = ""

	if result.Changed && !isNewEpoch {
		w.notifyf("%s did not match the ring or its base, and is mended.", result.File)
	}
	didSomething := result.Changed || result.Ran
	if isNewEpoch || didSomething || hasRecovered {
		return w.Report(result)
	}
	return nil
}

func (w *watcher) reportFailure(ctx context.Context, err error) {
	var failure string
	switch {
	case errors.Is(err, adopt.ErrMoving):
		failure = fmt.Sprintf("Epoch %d is between two configs, so %s stays as it is.", w.triedEpoch, w.Output)
	case ctx.Err() != nil:
		failure = fmt.Sprintf("Epoch %d: %v.", w.triedEpoch, err)
	default:
		failure = fmt.Sprintf("Epoch %d: %v; trying again every %s.", w.triedEpoch, err, w.Recheck)
	}
	if failure != w.lastFailure {
		w.Notify(failure)
	}
	w.lastFailure = failure
}

// checkContact tells the operator when an outage begins and ends. It fails once the
// ring has been replaced. A ring that is only missing may yet come back from a backup.
func (w *watcher) checkContact(status client.Status) error {
	if status.Connected || isRingMissing(status.Err) {
		w.ringReplaced.reset()
	}
	if isRingReplaced(status.Err) {
		replacedFor := w.ringReplaced.observe()
		if replacedFor >= w.Recheck {
			return fmt.Errorf("ring %s was deleted and made again, or went back to an older epoch (%w): "+
				"%s stays as it is; check the ring, and start the export again to follow it", w.follower.Ring().Name(), status.Err, w.Output)
		}
	}

	problem := contactProblem(status.Err)
	if problem == w.lastContactProblem {
		return nil
	}
	w.lastContactProblem = problem
	if problem == "" {
		w.Notify("In contact again.")
	} else {
		w.notifyf("%s, and still trying: %v", problem, status.Err)
	}
	return nil
}

// contactProblem names the kind of an error, or returns "" for nil.
func contactProblem(err error) string {
	code := admin.StatusOf(err)
	switch {
	case err == nil:
		return ""
	case isRingMissing(err):
		return "The ring is gone"
	case isRingReplaced(err), code == http.StatusUnauthorized, code == http.StatusForbidden:
		return "Refused"
	}
	return "Out of contact"
}

func isRingMissing(err error) bool { return admin.StatusOf(err) == http.StatusNotFound }

func isRingReplaced(err error) bool { return errors.Is(err, client.ErrMismatch) && !isRingMissing(err) }
