package node_test

import (
	"context"
	"encoding/json"
	"sort"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// mapStore is a store in a map, which has to scan for a span and exports in no order.
type mapStore struct{ *memory }

func (r record) encode() []byte {
	encoded, _ := json.Marshal(r)
	return encoded
}

func (s mapStore) Digest(ctx context.Context, spans []ring.Span) ([]node.Digest, error) {
	digests := make([]node.Digest, len(spans))
	for _, record := range s.all() { // in any order, deletes included
		i := sort.Search(len(spans), func(i int) bool { return spans[i].Last >= record.Hash })
		if i < len(spans) && spans[i].Contains(record.Hash) {
			digests[i].Add(record.encode()) // its key, stamp and value
		}
	}
	return digests, ctx.Err()
}

func TestAStoreInAMapIsRepairedCheaplyByItsOwnDigests(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(2))
	var stores []*memory
	for _, id := range []string{"a", "b"} {
		config := f.config(id)
		stores = append(stores, config.Store.(*memory))
		config.Store = mapStore{stores[len(stores)-1]}
		f.startReady(config)
		f.untilLastWave()
	}
	r := f.latest()
	const records = 2000
	for i := range records {
		key := guard.NewStamp(0, 0, uint64(i)).String()
		holders := stores
		if i == 0 {
			holders = stores[1:]
		}
		for _, store := range holders {
			store.mu.Lock()
			store.records[key] = record{Key: []byte(key), Hash: r.Hash(key), Stamp: guard.NewStamp(1, 0, 0)}
			store.mu.Unlock()
		}
	}
	require.Len(t, stores[0].all(), records-1)
	repair, err := f.Admin.Repair(f.ctx, name)
	require.NoError(t, err)
	assert.Equal(t, stores[1].all(), stores[0].all())
	assert.Less(t, repair.Bytes, uint64(records*5))
}
