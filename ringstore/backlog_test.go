package ringstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
)

// behindOnALargeEpoch returns a reader that cannot read epoch 2 of the ring "large"
// until it is let go on. The writer has stored epoch 3 too.
func behindOnALargeEpoch(t *testing.T) (writer, reader *store, goOn func()) {
	m := etcdtest.Lone(t)
	writer, reader = open(t, configFor(m)), open(t, configFor(m))
	held, goOn := context.WithCancel(t.Context())
	reader.BeforeChunkReads(func(context.Context) { <-held.Done() })
	leadership, _ := writer.lead()
	writer.create("large")
	writer.create("small")
	snap := reader.synced("large")
	require.NoError(t, writer.Commit(t.Context(), leadership, snap, nextStep(t, snap, ring.MaxNodes, 100)))
	writer.advance(leadership, "large", 1)
	return writer, reader, goOn
}

func TestALargeEpochHoldsUpOnlyItsOwnRing(t *testing.T) {
	t.Parallel()
	writer, reader, goOn := behindOnALargeEpoch(t)
	ctx := t.Context()

	id, err := writer.Grant(ctx, writer.Snapshot("small"), "n", lease.Claim{Stateless: true})
	require.NoError(t, err)
	require.NoError(t, reader.SyncRing(ctx, "small"))
	require.NoError(t, reader.Renew(ctx, "small", "n", id))
	require.NoError(t, reader.Report(ctx, "small", "n", id, func(lease.Report) (lease.Report, bool) { return lease.Report{Ack: 1}, true }))
	require.EqualValues(t, 1, reader.Snapshot("small").Leases["n"].Report.Ack)

	// Nothing is answered from the ring that is behind.
	behind := reader.Snapshot("large")
	require.EqualValues(t, 1, behind.Ring.Epoch())
	for name, call := range map[string]func(context.Context) error{
		"its sync":           func(ctx context.Context) error { return reader.SyncRing(ctx, "large") },
		"a sync of all":      reader.Sync,
		"a grant":            func(ctx context.Context) error { return grantError(ctx, reader, behind) },
		"an overtaken write": func(ctx context.Context) error { return reader.Delete(ctx, behind) },
	} {
		briefly, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		require.ErrorIs(t, call(briefly), refusal.Unavailable, name)
		cancel()
	}

	goOn()
	require.Equal(t, writer.Snapshot("large").Ring.Checksum(), reader.synced("large").Ring.Checksum())
}

func grantError(ctx context.Context, s *store, snap *ringstore.Snapshot) error {
	_, err := s.Grant(ctx, snap, "n", lease.Claim{Stateless: true})
	return err
}

func TestAWatchThatEndsLosesNoBacklog(t *testing.T) {
	t.Parallel()
	writer, reader, goOn := behindOnALargeEpoch(t)
	require.NoError(t, reader.SyncRing(t.Context(), "small"))
	reader.BreakWatch()
	goOn()
	require.Equal(t, writer.Snapshot("large").Ring.Checksum(), reader.synced("large").Ring.Checksum())
}
