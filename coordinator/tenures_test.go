package coordinator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// requireTenures compares the tenures of some keys with their readers in every epoch, and returns how many there are.
func requireTenures(t *testing.T, a *admin.Client, name string) (count int) {
	history, err := a.Epochs(t.Context(), name, change.Filter{Limit: 1000})
	require.NoError(t, err)
	var epochs []*ring.Ring
	for _, entry := range slices.Backward(history.Epochs) {
		epochs = append(epochs, ringAt(t, a, name, entry.Epoch))
	}
	for i := range 20 {
		key := fmt.Sprint("key", i)
		var want, got, last []string
		for _, r := range epochs {
			if readers := r.RangeOf(r.Hash(key)).Readers(r.Phase()); !slices.Equal(readers, last) {
				want, last = append(want, fmt.Sprint(r.Epoch(), readers, r.Time().UnixNano())), readers
			}
		}
		reply, err := a.Tenures(t.Context(), name, key)
		require.NoError(t, err)
		for _, tenure := range slices.Backward(reply.Tenures) {
			got = append(got, fmt.Sprint(tenure.Epoch, tenure.Owners, tenure.Since.UnixNano()))
		}
		require.Equal(t, want, got, key)
		count += len(got)
	}
	return count
}

func TestTenuresAgreeWithEveryEpoch(t *testing.T) {
	t.Parallel()
	a := ringtest.Start(t).Admin
	settings := ringtest.Timed(0)
	settings.Replicas = 2
	// This id has in it what the search of a delta looks for.
	const likeJSON = `x,"ranges":"","phase":"announce`
	ringtest.Create(t, a, "r", settings, "a", "b")
	ringtest.Run(t, a, "r", change.Batch{Join: []change.Member{{ID: likeJSON, Fields: change.Fields{Addr: "x:1"}}}})
	ringtest.Run(t, a, "r", change.Batch{Settings: &change.Tuning{Pacing: change.Pacing{MaxMoving: new(0.2)}}})
	ringtest.Run(t, a, "r", ringtest.Join("c"))
	ringtest.Run(t, a, "r", change.Batch{Leave: []string{"a"}})

	ringtest.Run(t, a, "r", change.Batch{Settings: &change.Tuning{Overlap: new(ring.Duration(time.Hour))}})
	aborted, err := a.Submit(t.Context(), "r", ringtest.Join("d"), 0)
	require.NoError(t, err)
	ringtest.Eventually(t, "transfer", func() bool { return ringAt(t, a, "r", 0).Phase() == ring.Transfer })
	_, err = a.Abort(t.Context(), "r", aborted.ID)
	require.NoError(t, err)
	ringtest.Eventually(t, "the abort", func() bool { return ringAt(t, a, "r", 0).Phase() == ring.Stable })
	require.Greater(t, requireTenures(t, a, "r"), 40)

	page, err := a.Epochs(t.Context(), "r", change.Filter{Node: likeJSON, Limit: 10})
	require.NoError(t, err)
	require.Len(t, page.Epochs, 4, "the phases of its join")
}
