package records_test

import (
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// filler makes a few thousand records fill many pages.
var filler = strings.Repeat("v", 1000)

func TestAScanMissesAndRepeatsNothingWhileRangesMove(t *testing.T) {
	onBothHandoffs(t, func(t *testing.T, f *fleet) {
		f.join("a", "b", "c")
		writes := puts(keys("k", 3000), filler)
		f.write(append(puts([]string{"deleted"}, ""), writes...))
		require.NoError(t, f.store.Delete(f.ctx, "deleted"))
		want := contents(writes)

		// Between two pages, every range gets other owners.
		got := f.scan(ring.Everything, func(seen int) {
			if seen == 1000 {
				batch := f.start("d", "e", "f")
				batch.Leave = []string{"a", "b", "c"}
				f.run(batch)
			}
		})
		require.True(t, maps.Equal(want, got), "the scan has %d keys", len(got))

		// Ranges move while pages are read.
		var moved atomic.Bool
		var mover errgroup.Group
		join := f.start("g", "h")
		mover.Go(func() error {
			defer moved.Store(true)
			_, joinErr := f.coordinator.Admin.Run(f.ctx, "store", join)
			_, leaveErr := f.coordinator.Admin.Run(f.ctx, "store", change.Batch{Leave: []string{"d", "e"}})
			return errors.Join(joinErr, leaveErr)
		})
		for !moved.Load() {
			got := f.scan(ring.Everything, nil)
			require.True(t, maps.Equal(want, got), "the scan has %d keys", len(got))
		}
		require.NoError(t, mover.Wait())
	})
}

func TestAScanByAnOldRingIsRefused(t *testing.T) {
	onBothHandoffs(t, func(t *testing.T, f *fleet) {
		f.join("a", "b", "c")
		old := ringtest.Dial(t, client.Config{Endpoints: []string{f.coordinator.URL}, Ring: "store"})
		require.NoError(t, old.Close())
		batch := f.start("d", "e", "f")
		batch.Leave = []string{"a", "b", "c"}
		f.run(batch)
		route := old.RouteOfHash(0)
		owner, _ := route.Owner()
		ticket := guard.Ticket{UID: old.Ring().UID(), Node: owner.ID, Op: guard.Read, Version: route.Version}
		read := func(ring.Span) (bool, error) { return false, errors.New("it was admitted") }
		var refusal *guard.Refusal
		require.ErrorAs(t, f.nodes[owner.ID].ReadRange(ticket, 0, read), &refusal)

		// The new owner refuses too: the caller's majority is one of other owners.
		owner, _ = f.ring.OwnerOfHash(0)
		ticket.Node = owner.ID
		require.ErrorAs(t, f.nodes[owner.ID].ReadRange(ticket, 0, read), &refusal)
	})
}

func TestAScanTakesTheNewestOfItsReplicas(t *testing.T) {
	t.Parallel()
	f := newFleet(t, threeReplicas)
	f.join("a", "b", "c")
	// The replicas' pages end at different keys, and each majority lacks something on one of its nodes.
	want := map[string]string{}
	for i, key := range keys("k", 3000) {
		at := records.Position{Hash: f.ring.Ring().Hash(key), Key: []byte(key)}
		older := records.Record{Position: at, Stamp: guard.NewStamp(1, 0, 0), Value: []byte("old")}
		newer := records.Record{Position: at, Stamp: guard.NewStamp(2, 0, 0), Value: []byte(filler), Deleted: i%7 == 0}
		for place, id := range []string{"a", "b", "c"} {
			switch {
			case place != i%3:
				require.NoError(t, f.nodes[id].storage.Merge(f.ctx, []records.Record{newer}))
			case i%2 == 0:
				require.NoError(t, f.nodes[id].storage.Merge(f.ctx, []records.Record{older}))
			}
		}
		if !newer.Deleted {
			want[key] = filler
		}
	}
	require.True(t, maps.Equal(want, f.scan(ring.Everything, nil)))
	require.NoError(t, f.nodes["a"].Close())
	require.True(t, maps.Equal(want, f.scan(ring.Everything, nil)), "with a node down")

	part := ring.Span{First: 1 << 62, Last: 1 << 63}
	maps.DeleteFunc(want, func(key, _ string) bool { return !part.Contains(f.ring.Ring().Hash(key)) })
	require.True(t, maps.Equal(want, f.scan(part, nil)), "of a span")

	enough := errors.New("enough")
	require.ErrorIs(t, f.store.Scan(f.ctx, part, func(string, []byte) error { return enough }), enough)
}

func TestKeysThatShareAHashAreScannedAndMovedInPages(t *testing.T) {
	t.Parallel()
	f := newFleet(t, change.Settings{HashTag: new("{}")})
	f.join("a")
	// Every page ends at a key of the greatest length.
	var writes []records.Write
	for _, key := range keys("{user}", 300) {
		writes = append(writes, records.Write{Key: key + strings.Repeat("\xff", records.MaxKey-len(key)), Value: []byte("v")})
	}
	f.write(writes)
	batch := f.start("b")
	batch.Leave = []string{"a"}
	f.run(batch)
	require.True(t, maps.Equal(contents(writes), f.scan(ring.Everything, nil)))
}
