package node_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// exportHook runs before an Export writes its records.
type exportHook func(ctx context.Context, w io.Writer) error

func (m *member) beforeExport(hook exportHook) { m.store.beforeExport.Store(&hook) }

// joinSources adds nodes one at a time, and fills the ring.
func (f *fleet) joinSources(ids ...string) []*member {
	members := f.join(ids...)
	f.fill()
	return members
}

// untilWaitingOn returns what an open change waits for, once that has this text in it.
func (f *fleet) untilWaitingOn(text string) (found change.Wait) {
	ringtest.Eventually(f.t, text, func() bool {
		open, _ := f.Admin.Changes(f.ctx, name, 0)
		for _, c := range open {
			for _, wait := range c.WaitingOn {
				if strings.Contains(wait.Why, text) {
					found = wait
					return true
				}
			}
		}
		return false
	})
	return found
}

// requireHasItsKeys checks a node's own store, since a read could be answered by the others.
func (f *fleet) requireHasItsKeys(id string, store *memory, from []*member) {
	r := f.latest()
	owned := 0
	for _, s := range from {
		for key, want := range s.store.all() {
			if slices.Contains(r.RangeOf(want.Hash).Owners, id) {
				owned++
				require.Equal(f.t, want, store.get(key))
			}
		}
	}
	require.NotZero(f.t, owned)
}

const shortPhaseTimeout = 3 * time.Second

func withShortPhases(s change.Settings) change.Settings {
	s.PhaseTimeout = new(ring.Duration(shortPhaseTimeout))
	return withShortLease(s)
}

func hang(ctx context.Context, _ io.Writer) error {
	<-ctx.Done()
	return ctx.Err()
}

// hangUntil is an Export that is silent until the channel is closed.
func hangUntil(released <-chan struct{}) exportHook {
	return func(ctx context.Context, _ io.Writer) error {
		select {
		case <-released:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}

// trickle writes blank lines, which Import skips, at a steady rate for some time.
func trickle(w io.Writer, lineLength int, lasts time.Duration) error {
	const interval = 50 * time.Millisecond
	line := slices.Repeat([]byte{' '}, lineLength)
	ticks := time.Tick(interval)
	for range lasts / interval {
		<-ticks
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
	return nil
}

const longLine = 64 << 10

func TestALongCopyFinishesAfterALateReset(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortPhases(shared(1)))
	sources := f.joinSources("a")
	var reset sync.Once
	sources[0].beforeExport(func(_ context.Context, w io.Writer) error {
		err := trickle(w, longLine, shortPhaseTimeout+2*time.Second)
		reset.Do(sources[0].server.CloseClientConnections)
		return err
	})
	f.join("b")
	f.requireFilled()
}

func TestACopyThatAlwaysFailsHalfWayTimesOut(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortPhases(shared(1)))
	f.joinSources("a")[0].beforeExport(func(_ context.Context, w io.Writer) error {
		return errors.Join(trickle(w, longLine, 200*time.Millisecond), errors.New("bad sector"))
	})
	err := f.start(f.config("b")).Ready(f.ctx)
	require.ErrorContains(t, err, "transfer made no progress")
	require.ErrorContains(t, err, "copy from a: the source failed: bad sector")
}

func TestAnExportThatWritesLittleIsProgress(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortPhases(shared(1)))
	f.joinSources("a")[0].beforeExport(func(_ context.Context, w io.Writer) error {
		return trickle(w, 1, shortPhaseTimeout+2*time.Second)
	})
	f.join("b")
	f.requireFilled()
}

func TestAStalledSourceIsWorkedAround(t *testing.T) {
	t.Parallel()
	hooks := map[string]func(*testing.T) exportHook{
		"at once": func(*testing.T) exportHook { return hang },
		"after some data": func(*testing.T) exportHook {
			return func(ctx context.Context, w io.Writer) error {
				return errors.Join(trickle(w, longLine, 100*time.Millisecond), hang(ctx, w))
			}
		},
		"ignoring its context": func(t *testing.T) exportHook {
			return func(_ context.Context, w io.Writer) error { return hang(t.Context(), w) }
		},
	}
	for how, hook := range hooks {
		t.Run("join/"+how, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(shared(3)))
			sources := f.joinSources("a", "b", "c")
			sources[0].beforeExport(hook(t))
			config := f.config("d")
			config.Copies = 1 // which the stalled copy must not use up
			d := f.startReady(config)
			f.untilLastWave()
			f.requireHasItsKeys("d", d.store, sources)
			f.requireFilled()
		})
		t.Run("removal/"+how, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(shared(3)))
			sources := f.joinSources("a", "b", "c", "d")
			sources[0].beforeExport(hook(t))
			f.run(change.Batch{Leave: []string{"a"}})
			f.requireFilled()
		})
	}
}

func TestSilentSourcesAreNamedAndMayStillFinish(t *testing.T) {
	t.Parallel()
	for what, ids := range map[string][]string{"the only one": {"a"}, "all of three": {"a", "b", "c"}} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(shared(len(ids))))
			sources := f.joinSources(ids...)
			scanned := make(chan struct{})
			var exports atomic.Int32
			for _, s := range sources {
				s.beforeExport(func(ctx context.Context, w io.Writer) error {
					exports.Add(1)
					return hangUntil(scanned)(ctx, w)
				})
			}
			d := f.start(f.config("d"))
			require.Contains(t, ids, f.untilWaitingOn("has stalled: it sends no data to node d").Node)
			ringtest.Eventually(t, "every owner to be asked", func() bool { return int(exports.Load()) >= len(ids) })
			close(scanned)
			require.NoError(t, d.Ready(f.ctx))
			f.requireFilled()
		})
	}
}

// blockedStore is a memory whose Import reads nothing until its context ends.
type blockedStore struct{ node.Store }

func (blockedStore) Import(ctx context.Context, _ io.Reader) error { return hang(ctx, nil) }

func TestASourceIsNotBlamedForAnImportThatReadsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortPhases(shared(1)))
	f.joinSources("a")
	config := f.config("b")
	config.Store = blockedStore{config.Store}
	err := f.start(config).Ready(f.ctx)
	require.ErrorContains(t, err, "node b ")
	require.NotContains(t, err.Error(), "node a")
}

func TestAnExportThatIgnoresItsContextHoldsUpNoLaterPhase(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortPhases(exclusive()))
	f.joinSources("a")[0].beforeExport(func(_ context.Context, w io.Writer) error { return hang(t.Context(), w) })
	require.ErrorContains(t, f.start(f.config("b")).Ready(f.ctx), "node a has stalled")
	require.ErrorContains(t, f.start(f.config("c")).Ready(f.ctx), "transfer made no progress for 3s: node a has stalled")
}
