//go:build unix

package chaos_test

import (
	"testing"

	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func TestAnExclusiveStoreIsLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	f := newStormFleet(t, kvProgram, change.Settings{Handoff: ring.Exclusive})
	w := f.traffic(f.client, "", stormTTL)
	registers := lineartest.StartRegisters(t, f.store(f.client), f.store(f.laggard()))
	f.runStorm(func() { f.awaitWrites(w) }, transientFaults)
	registers.Check()
	f.audit(w)
}
