package guard

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStampsSortAsTheirTextDoes(t *testing.T) {
	rising := []Stamp{{}, NewStamp(0, 0, math.MaxUint64), NewStamp(0, 1, 0), NewStamp(1, 0, 0), NewStamp(256, 0, 0)}
	for i, stamp := range rising[1:] {
		require.True(t, stamp.After(rising[i]))
		require.False(t, stamp.After(stamp))
		require.Greater(t, stamp.String(), rising[i].String())
	}
	text, err := json.Marshal(rising)
	require.NoError(t, err)
	var read []Stamp
	require.NoError(t, json.Unmarshal(text, &read))
	require.Equal(t, rising, read)
	require.ErrorContains(t, new(Stamp).UnmarshalText([]byte("00")), "48 hexadecimal digits")
}
