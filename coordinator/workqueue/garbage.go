package workqueue

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// heapTarget leaves 400 MiB of a gibibyte for the program's code and etcd's mapped file.
const heapTarget = 600 << 20

// LimitGarbage keeps garbage from doubling what large work takes, until ctx
// ends. It sets Go's soft memory limit, which holds for the whole process, unless
// GOMEMLIMIT does. The limit follows what is live, since a fixed one would have a
// coordinator with much data do little else but collect.
func LimitGarbage(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	limit := int64(heapTarget)
	original := debug.SetMemoryLimit(limit)
	defer debug.SetMemoryLimit(original)
	needed := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		metrics.Read(needed)
		live := int64(needed[0].Value.Uint64() + needed[1].Value.Uint64())
		next := max(heapTarget, live+live/4)
		if next != limit { // setting it stops the world
			limit = next
			debug.SetMemoryLimit(limit)
		}
	}
}
