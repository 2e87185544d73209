package node

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
)

// digestGroups calls emit with the digest of each group of spans, in order.
func (n *Node) digestGroups(ctx context.Context, groups []ring.Spans, emit func(repair.Digest) error) error {
	if store, ok := n.config.Store.(Digester); ok {
		return digestByStore(ctx, store, groups, emit)
	}
	for _, spans := range groups {
		digester := repair.NewExportDigester()
		if err := n.config.Store.Export(ctx, spans, exportSink{ctx, digester}); err != nil {
			return err
		}
		Progress(ctx)
		if err := emit(digester.Digest()); err != nil {
			return err
		}
	}
	return nil
}

// exportSink stands in for the connection of an export that goes nowhere. It counts
// as progress, and fails once its job is cancelled.
type exportSink struct {
	ctx context.Context
	to  io.Writer
}

func (s exportSink) Write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	Progress(s.ctx)
	return s.to.Write(p)
}

// digestByStore asks for all spans in one call, so that a store which has to scan does so once.
func digestByStore(ctx context.Context, store Digester, groups []ring.Spans, emit func(repair.Digest) error) error {
	spans, places := repair.Flatten(groups)
	ofSpans, err := store.Digest(ctx, slices.Clone(spans))
	if err != nil {
		return err
	}
	if len(ofSpans) != len(spans) {
		return fmt.Errorf("the store's Digest returned %d digests for %d spans", len(ofSpans), len(spans))
	}
	Progress(ctx)
	digests := make([]repair.Digest, len(groups))
	for i, d := range ofSpans {
		digests[places[i]].AddSpan(spans[i], d.Sum, d.Bytes)
	}
	for _, d := range digests {
		if err := emit(d); err != nil {
			return err
		}
	}
	return nil
}

// leafBytes returns the size below which splitting a span takes longer than copying it.
// That is small for a store that finds a span at once, and large for one that scans all
// its records in each Export.
func (n *Node) leafBytes(ctx context.Context, spans ring.Spans) uint64 {
	const (
		tries = 3
		// A split takes four exports or more, and a slow copy moves 10 MB a second.
		bytesPerSecondOfExport = 4 * 10e6
	)
	if _, ok := n.config.Store.(Digester); ok {
		return repair.SmallestLeaf
	}
	oneHash := ring.Spans{{First: spans[0].First, Last: spans[0].First}}
	quickest := time.Duration(math.MaxInt64)
	for range tries {
		began := n.now()
		_ = n.config.Store.Export(ctx, oneHash, io.Discard) // the next digest meets the same error
		quickest = min(quickest, n.now()-began)
	}
	return max(uint64(quickest.Seconds()*bytesPerSecondOfExport), repair.SmallestLeaf)
}
