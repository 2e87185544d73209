package lineartest

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ringward/ringward/examples/workload"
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

// Registers is traffic on a few keys of a store.
type Registers struct{ *recorder }

// StartRegisters reads and writes through each of a store's clients.
func StartRegisters(t *testing.T, clients ...workload.Store) Registers {
	h := newRecorder(t)
	var serial atomic.Int64
	for _, store := range clients {
		h.every(25*time.Millisecond, func(ctx context.Context, key string) {
			op := porcupine.Operation{Call: h.now(), Return: never}
			if rand.N(2) == 0 {
				value := strconv.FormatInt(serial.Add(1), 10)
				op.Input = value
				if err := store.Put(ctx, key, []byte(value)); err == nil {
					op.Return = h.now()
				}
				h.add(key, op) // a write that failed may have been applied all the same
				return
			}
			if value, _, err := store.Get(ctx, key); err == nil {
				op.Output = string(value)
				op.Return = h.now()
				h.add(key, op)
			}
		})
	}
	return Registers{h}
}

// Check stops the traffic, and requires that every key behaved as one register.
func (r Registers) Check() { r.check(register, withoutUnseen, forgetWrites) }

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
