package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing/iotest"
	"time"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

func checkExport(t *trial) error {
	all, err := t.fill()
	if err != nil {
		return err
	}
	for _, spans := range []ring.Spans{everything, someSpans} {
		target, err := t.copyOf(spans)
		if err != nil {
			return err
		}
		err = errors.Join(
			target.expectWithin(t.ctx, spans, all, ErrIncompleteExport, "in a copy of its span"),
			target.expectNoneWithin(t.ctx, spans.Complement(), all, ErrExcessExport, "in a copy of other spans"),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

// maxBlocked is how long writes may wait for an export whose reader has stopped.
const maxBlocked = 10 * time.Second

// pausingWriter calls pause before it takes its first bytes past the start.
type pausingWriter struct {
	taken bytes.Buffer
	pause func()
}

func (w *pausingWriter) Write(p []byte) (int, error) {
	const start = 100 // a header may be written before the store is read
	if w.taken.Len()+len(p) > start {
		w.pause()
	}
	return w.taken.Write(p)
}

func checkExportBesideWrites(t *trial) error {
	all, err := t.fill()
	if err != nil {
		return err
	}
	// These shift the records that follow them, as an export by offset would find.
	var inserted []records.Record
	for i := range uint64(64) {
		inserted = append(inserted, value(at(i<<58, fmt.Sprint("inserted", i)), count(1)))
	}
	var writing sync.WaitGroup
	var writeErr, blocked error
	w := &pausingWriter{pause: sync.OnceFunc(func() {
		ctx, written := context.WithTimeout(t.ctx, maxBlocked)
		writing.Go(func() {
			defer written()
			writeErr = t.store.writeAll(t.ctx, inserted)
		})
		<-ctx.Done()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			blocked = fmt.Errorf("%w: they waited %s for an Export whose reader had stopped: hold no lock or transaction while you write to it", ErrBlockedWrites, maxBlocked)
		}
	})}
	err = t.store.Export(t.ctx, everything, w)
	writing.Wait()
	if err := errors.Join(err, writeErr, blocked); err != nil {
		return err
	}
	target, err := t.openEmpty()
	if err != nil {
		return err
	}
	if err := importBytes(t.ctx, target, w.taken.Bytes()); err != nil {
		return err
	}
	return target.expectWithin(t.ctx, everything, all, ErrIncompleteExport, "in a copy made beside other writes")
}

var errConnection = errors.New("the connection broke")

// A copy's reader that fails is all that tells Import of a copy that is cut short.
func checkFailedCopy(t *trial) error {
	if _, err := t.fill(); err != nil {
		return err
	}
	exported, err := t.store.export(t.ctx, everything)
	if err != nil {
		return err
	}
	broken := io.MultiReader(bytes.NewReader(exported[:len(exported)/2]), iotest.ErrReader(errConnection))
	if err := t.store.Import(t.ctx, broken); err == nil {
		return fmt.Errorf("%w: Import returned nil though its reader failed halfway", ErrIgnoredFailure)
	}
	whole := bytes.NewReader(exported)
	if err := t.store.Import(t.ctx, iotest.HalfReader(whole)); err != nil {
		return fmt.Errorf("after one that failed, Import of a whole copy in short reads: %w", err)
	}
	if whole.Len() > 0 {
		return fmt.Errorf("%w: Import returned nil with %d bytes unread", ErrIgnoredFailure, whole.Len())
	}
	return nil
}

func checkRemoval(t *trial) error {
	all, err := t.fill()
	if err != nil {
		return err
	}
	if err := t.store.Delete(t.ctx, someSpans); err != nil {
		return err
	}
	if err := t.store.expectRemoved(t.ctx, all, ErrWrongRemoval, "after some spans were removed"); err != nil {
		return err
	}
	// The stamps must be gone too, or they would outrank what the range's next copy brings.
	older := value(all[0].Position, count(1))
	if err := t.store.write(t.ctx, older); err != nil {
		return err
	}
	return t.store.expect(t.ctx, older.Position, older, ErrWrongRemoval, "after its span was removed and it was written with a lower stamp")
}

// expectRemoved requires that the store has just those of the records that are outside someSpans.
func (s *store) expectRemoved(ctx context.Context, all []records.Record, fault error, when string) error {
	return errors.Join(
		s.expectNoneWithin(ctx, someSpans, all, fault, when),
		s.expectWithin(ctx, someSpans.Complement(), all, fault, when),
	)
}

func checkRestart(t *trial) error {
	if t.volatile {
		return nil
	}
	all, err := t.fill()
	if err != nil {
		return err
	}
	if err := errors.Join(t.store.Delete(t.ctx, someSpans), t.store.close()); err != nil {
		return err
	}
	reopened, err := t.open(t.store.dir)
	if err != nil {
		return err
	}
	return reopened.expectRemoved(t.ctx, all, ErrNotDurable, "after the store was closed and opened")
}

func checkDigests(t *trial) error {
	digester, ok := t.store.Store.(node.Digester)
	if !ok {
		return nil
	}
	all, err := t.fill()
	if err != nil {
		return err
	}
	replica, err := t.copyOf(everything)
	if err != nil {
		return err
	}
	// differing returns the spans in which the two stores' digests differ.
	differing := func() (spans ring.Spans, err error) {
		ours, ourErr := digester.Digest(t.ctx, someSpans)
		theirs, theirErr := replica.Store.(node.Digester).Digest(t.ctx, someSpans)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return nil, err
		}
		if len(ours) != len(someSpans) || len(theirs) != len(someSpans) {
			return nil, fmt.Errorf("%w: there are %d digests for %d spans", ErrWrongDigest, len(ours), len(someSpans))
		}
		for i, span := range someSpans {
			if ours[i] != theirs[i] {
				spans = append(spans, span)
			}
		}
		return spans, nil
	}
	restamped := all[0]
	restamped.Stamp = count(3)
	steps := []struct {
		write records.Record
		when  string
		want  ring.Spans
	}{
		{write: all[0], when: "the same records"},
		{write: restamped, when: "another stamp in the first span", want: someSpans[:1]},
		{write: deletion(at(someSpans[1].First, "new"), count(1)), when: "also a delete more in the second span", want: someSpans[:2]},
	}
	for _, step := range steps {
		if err := replica.write(t.ctx, step.write); err != nil {
			return err
		}
		spans, err := differing()
		if err != nil {
			return err
		}
		if !slices.Equal(spans, step.want) {
			return fmt.Errorf("%w: with %s, two stores differ in the spans %v, and should in %v", ErrWrongDigest, step.when, spans, step.want)
		}
	}
	return nil
}
