package discover

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// The defaults of Watcher.
const (
	DefaultInterval    = 5 * time.Second
	DefaultRemoveAfter = 30 * time.Second
)

const (
	// roundTimeout keeps a coordinator that hangs from stopping the watcher.
	roundTimeout = time.Minute
	// repeatEvery is how often a problem that lasts is logged again.
	repeatEvery = 5 * time.Minute
)

// Watcher keeps a ring's members equal to what a Source lists. Several may watch
// one ring, since the coordinator takes a repeated request for the same change.
type Watcher struct {
	Admin  *admin.Client
	Ring   string
	Source *Source
	// Interval is the time between lookups.
	Interval time.Duration
	// RemoveAfter is how long every answer must have lacked a member before it is removed.
	RemoveAfter time.Duration
	// Reason is kept in the ring's history. The default names the source.
	Reason string
	// Logger is slog.Default() if nil.
	Logger *slog.Logger

	// missingSince has the members that the last answer lacked.
	missingSince map[string]time.Time
	// expected is the size that an answer should have. It is not the number of members,
	// which counts both the old and the new while servers are being replaced.
	expected int
	// submitted is the newest change that has been logged.
	submitted uint64
	// logged says when each of the last round's problems was logged.
	logged map[string]time.Time
}

// Run watches until ctx ends, and rides out failures of DNS and of the coordinators.
// It fails if the ring is missing or not timed, or if its credential is refused.
func (w *Watcher) Run(ctx context.Context) error {
	w.Logger = cmp.Or(w.Logger, slog.Default())
	ticks := time.Tick(cmp.Or(w.Interval, DefaultInterval))
	for {
		problems, err := w.round(ctx, time.Now())
		if err != nil {
			return err
		}
		if ctx.Err() == nil {
			w.report(problems, time.Now())
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

// round looks the name up once, and submits what is due. A problem may pass; an error will not.
func (w *Watcher) round(ctx context.Context, now time.Time) (problems []error, err error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	// Only a round that succeeds carries this on.
	missingSince := w.missingSince
	w.missingSince = nil

	r, err := w.Admin.Ring(ctx, w.Ring)
	if isLasting(err) {
		return nil, err
	}
	if err != nil {
		return []error{err}, nil
	}
	if err := CheckRing(r); err != nil {
		return nil, err
	}
	servers, err := w.Source.Lookup(ctx)
	if err != nil {
		return []error{fmt.Errorf("%w, so nothing is changed", err)}, nil
	}

	members := r.Staying()
	d := Compare(members, servers)
	problems = d.Unresolved
	w.expected = max(d.Listed, min(cmp.Or(w.expected, len(members)), len(members)))
	if err := d.HoldBack(w.expected); err != nil {
		problems = append(problems, fmt.Errorf("%w: if that is right, run 'ringward apply %s %s --allow-shrink' once, as an operator", err, w.Ring, w.Source.flags()))
	}
	due := w.overdue(d.Leave, missingSince, now)

	// These are separate, so that the refusal of one holds up no other. A new address
	// also takes effect at once, where a join takes the ring's overlap.
	batches := []change.Batch{{Update: d.Update}, {Join: d.Join}}
	// A leave would overtake a join, and leave the keys to fewer servers than DNS lists.
	if len(d.Join) == 0 && !isJoining(r) {
		batches = append(batches, change.Batch{Leave: due})
	}
	for _, batch := range batches {
		err := w.submit(ctx, batch)
		// The role node removes only so many at once. The rest are due again in the next round.
		if most := change.MostRemovals(len(members)); admin.StatusOf(err) == http.StatusForbidden && len(batch.Leave) > most {
			batch.Leave = batch.Leave[:most]
			err = w.submit(ctx, batch)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("cannot %s: %w", batch.Summary(), err))
		}
	}
	return problems, nil
}

func isLasting(err error) bool {
	return slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, admin.StatusOf(err))
}

func isJoining(r wire.Ring) bool {
	return slices.ContainsFunc(r.Nodes, func(n wire.Node) bool { return n.State == ring.Joining })
}

// overdue notes which members are missing, and returns those that have been so for long enough.
func (w *Watcher) overdue(missing []string, before map[string]time.Time, now time.Time) (due []string) {
	wait := cmp.Or(w.RemoveAfter, DefaultRemoveAfter)
	w.missingSince = make(map[string]time.Time, len(missing))
	for _, id := range missing {
		since, wasMissing := before[id]
		if !wasMissing {
			since = now
			w.Logger.Info("DNS does not list the node, which is removed if that lasts", "node", id, "for", wait)
		}
		w.missingSince[id] = since
		if now.Sub(since) >= wait {
			due = append(due, id)
		}
	}
	return due
}

func (w *Watcher) submit(ctx context.Context, batch change.Batch) error {
	if batch.Empty() {
		return nil
	}
	batch.Reason = cmp.Or(w.Reason, "DNS: "+w.Source.String())
	status, err := w.Admin.Submit(ctx, w.Ring, batch, 0)
	if err == nil && status.ID > w.submitted {
		w.submitted = status.ID
		w.Logger.Info("following DNS", "change", status.ID, "summary", status.Summary)
	}
	return err
}

// report logs each problem when it begins, and now and then while it lasts.
func (w *Watcher) report(problems []error, now time.Time) {
	if len(problems) == 0 && len(w.logged) > 0 {
		w.Logger.Info("the problems have passed")
	}
	logged := make(map[string]time.Time, len(problems))
	for _, problem := range problems {
		last := w.logged[problem.Error()]
		if now.Sub(last) >= repeatEvery {
			last = now
			w.Logger.Warn("the ring may differ from DNS", "error", problem)
		}
		logged[problem.Error()] = last
	}
	w.logged = logged
}
