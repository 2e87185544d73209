//go:build unix

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const storeProgram = "github.com/ringward/ringward/examples/store"

func TestTheShortStoreLosesNoWriteAndScansWholeUnderFaults(t *testing.T) {
	t.Parallel()
	f := newStormFleet(t, storeProgram, change.Settings{Replicas: 3})
	store := f.store(f.client)
	fixed := make([]records.Write, 300)
	for i := range fixed {
		fixed[i] = records.Write{Key: "fixed-" + strconv.Itoa(i), Value: []byte("fixed")}
	}
	require.NoError(t, errors.Join(store.WriteMany(ringtest.Context(t), fixed)...))

	// scan fails only for a wrong result. It counts the scans that the faults let finish.
	var finished int
	scan := func(ctx context.Context) error {
		visits, distinct := 0, map[string]bool{}
		err := store.Scan(ctx, ring.Everything, func(key string, value []byte) error {
			if string(value) == "fixed" {
				visits++
				distinct[key] = true
			}
			return nil
		})
		if visits != len(distinct) || err == nil && visits != len(fixed) {
			return fmt.Errorf("a scan made %d visits to %d keys of %d", visits, len(distinct), len(fixed))
		}
		if err == nil {
			finished++
		}
		return nil
	}
	ctx, stopScans := context.WithCancel(t.Context())
	defer stopScans()
	var scans errgroup.Group
	w := f.traffic(f.client, "", 0)
	// A scan starts with each change, and so meets its fault.
	scans.SetLimit(1)
	f.runStorm(func() {
		f.awaitWrites(w)
		scans.TryGo(func() error { return scan(ctx) })
	}, transientFaults, permanentFaults, diskFaults)
	require.NoError(t, scans.Wait())
	require.NoError(t, scan(ringtest.Context(t)))
	require.Greater(t, finished, 1)
	f.audit(w)
}
