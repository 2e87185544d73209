package records_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// BenchmarkHundredKeys is 100 keys with values of 100 bytes on three nodes, one by one and in one call.
func BenchmarkHundredKeys(b *testing.B) {
	for _, settings := range []change.Settings{threeReplicas, exclusive} {
		f := newFleet(b, settings)
		f.join("a", "b", "c")
		ctx, all := b.Context(), keys("user:", 100)
		writes := puts(all, strings.Repeat("v", 100))
		f.write(writes)
		for _, size := range []int{1, 100} {
			name := fmt.Sprintf("%s/%d-a-call/", f.ring.Ring().Settings().Handoff, size)
			b.Run(name+"get", func(b *testing.B) {
				for b.Loop() {
					for i := 0; i < len(all); i += size {
						for _, result := range f.store.GetMany(ctx, all[i:i+size]) {
							if !result.Found {
								b.Fatal(result.Err)
							}
						}
					}
				}
			})
			b.Run(name+"put", func(b *testing.B) {
				for b.Loop() {
					for i := 0; i < len(all); i += size {
						require.NoError(b, errors.Join(f.store.WriteMany(ctx, writes[i:i+size])...))
					}
				}
			})
		}
	}
}

// BenchmarkExport is an export of a million records of 100 bytes, which were written one by one.
func BenchmarkExport(b *testing.B) {
	store, value := records.Store{Storage: new(records.Memory)}, make([]byte, 100)
	for _, key := range keys("user:", 1_000_000) {
		record := records.Record{Position: records.Position{Hash: xxhash.Sum64String(key), Key: []byte(key)}, Stamp: guard.NewStamp(1, 0, 0), Value: value}
		_ = store.Storage.Merge(b.Context(), []records.Record{record}) // a Memory never fails
	}
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, store.Export(b.Context(), ring.Spans{ring.Everything}, io.Discard))
	}
}

// BenchmarkJoin is a fourth node's join, which moves a million records of 100 bytes from Memory to Memory.
func BenchmarkJoin(b *testing.B) {
	var took time.Duration
	for b.Loop() {
		f := newFleet(b, change.Settings{Replicas: 1})
		f.join("a", "b", "c")
		r, value := f.ring.Ring(), make([]byte, 100)
		for _, key := range keys("user:", 4_000_000) {
			owner, _ := r.Owner(key)
			record := records.Record{Position: records.Position{Hash: r.Hash(key), Key: []byte(key)}, Stamp: guard.NewStamp(1, 0, 0), Value: value}
			_ = f.nodes[owner.ID].storage.Merge(f.ctx, []records.Record{record}) // a Memory never fails
		}
		join := f.start("d")
		began := time.Now()
		f.run(join)
		took += time.Since(began)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds()/float64(b.N), "s/join")
}
