//go:build unix

package chaos_test

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A register's operations have as input the value written, which no other write
// has, or as output the value read. It is empty at first, and forgets nothing.
var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		if input != nil {
			return true, input
		}
		return output == state, state
	},
}

const never = math.MaxInt64

func TestAnExclusiveStoreIsLinearizableUnderFaults(t *testing.T) {
	t.Parallel()
	f := newStormFleet(t, kvProgram, change.Settings{Handoff: ring.Exclusive})
	h, w := newHistory(t), f.traffic(f.client, "", time.Second)
	var serial atomic.Int64
	for _, store := range []*kv.Client{f.store(f.client), f.store(f.laggard())} {
		h.every(25*time.Millisecond, func(ctx context.Context, key string) {
			op := porcupine.Operation{Call: h.now(), Return: never}
			if rand.N(2) == 0 {
				value := strconv.FormatInt(serial.Add(1), 10)
				if op.Input = value; store.Put(ctx, key, []byte(value)) == nil {
					op.Return = h.now()
				}
				h.add(key, op)
			} else if value, _, err := store.Get(ctx, key); err == nil {
				op.Output, op.Return = string(value), h.now()
				h.add(key, op)
			}
		})
	}
	f.rage(func() { f.written(w) }, passing)
	h.stop()
	f.audit(w)
	h.check(t, register, withoutUnseen, forgetWrites)
}

// withoutUnseen leaves out the failed writes that nobody read. They could be put
// last in any order, and trying each place for them would take for ever.
func withoutUnseen(ops []porcupine.Operation) []porcupine.Operation {
	seen := map[any]bool{}
	for _, op := range ops {
		seen[op.Output] = true
	}
	return slices.DeleteFunc(ops, func(op porcupine.Operation) bool { return op.Return == never && !seen[op.Input] })
}

// forgetWrites makes the first read that follows an acknowledged write find nothing.
func forgetWrites(ops []porcupine.Operation) bool {
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	written := int64(never)
	for i, op := range ops {
		if op.Input != nil {
			written = min(written, op.Return)
		} else if op.Call > written {
			ops[i].Output = ""
			return true
		}
	}
	return false
}
