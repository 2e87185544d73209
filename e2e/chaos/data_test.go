//go:build unix

package chaos_test

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const (
	filledValueSize = 2000
	filledCopySize  = filledValueSize + 50 // with its key and stamp
	filledBatch     = 500
)

func filledKey(i int) string { return fmt.Sprint("filled-", i) }

func filledValue(i int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%9d ", i), filledValueSize/10) }

// fill stores values that take about that many bytes to copy, and returns how many.
func (f *fleet) fill(size int) (keys int) {
	keys = size / filledCopySize
	store := f.store(f.client)
	for first := 0; first < keys; first += filledBatch {
		var writes []records.Write
		for i := first; i < min(first+filledBatch, keys); i++ {
			writes = append(writes, records.Write{Key: filledKey(i), Value: filledValue(i)})
		}
		require.NoError(f.t, errors.Join(store.WriteMany(ringtest.Context(f.t), writes)...))
	}
	return keys
}

func (f *fleet) requireFilled(keys int) {
	store := f.store(f.client)
	for first := 0; first < keys; first += filledBatch {
		var batch []string
		for i := first; i < min(first+filledBatch, keys); i++ {
			batch = append(batch, filledKey(i))
		}
		for i, result := range store.GetMany(ringtest.Context(f.t), batch) {
			require.NoError(f.t, result.Err)
			require.True(f.t, bytes.Equal(filledValue(first+i), result.Value), "%s is lost", batch[i])
		}
	}
}

func (f *fleet) setPace(pacing change.Pacing) {
	f.t.Helper()
	f.run(change.Batch{Settings: &change.Tuning{Pacing: pacing}})
}
