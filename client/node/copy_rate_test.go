package node_test

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func (f *fleet) setCopyRate(limit ring.Rate) {
	f.run(change.Batch{Settings: &change.Tuning{Pacing: change.Pacing{CopyRate: &limit}}})
}

// At the lowest rate, this copy would take a quarter of an hour.
func TestAThrottledCopyHoldsUpNoWriteAndFollowsANewRate(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortPhases(exclusive()))
	f.joinSources("a")[0].beforeExport(func(_ context.Context, w io.Writer) error {
		_, err := w.Write(bytes.Repeat([]byte{' '}, 1e6))
		return err
	})
	f.setCopyRate(ring.MinCopyRate)
	b := f.start(f.config("b"))
	f.untilTransfer()
	transfer := f.latest().Epoch()

	// The copy outlasts phase_timeout and every limit on silence.
	ringtest.Eventually(t, "four seconds' worth of bytes", func() bool {
		f.writeAllKeys()
		open, err := f.Admin.Changes(f.ctx, name, 0)
		return err != nil || len(open) == 0 || open[0].Progress != nil && open[0].Progress.Bytes > 4000
	})
	require.Equal(t, transfer, f.latest().Epoch(), "the wave was given up, or was not throttled")
	f.setCopyRate(0)
	require.NoError(t, b.Ready(f.ctx))
	f.requireFilled()
}
