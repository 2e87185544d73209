package api

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzMeasure requires that measure sees the whole of any body that encoding/json accepts.
func FuzzMeasure(f *testing.F) {
	for _, seed := range []string{
		`{"keys":["a,b","\\","\"],["]}`, `[[1,2,3],[4,5]]`, `]]],`, `"\`, `[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]`, `[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]`,
		`{"a":1,"a":[1,null]}`, `["\ud800",[1,2,3]]`, "[\"\xff\",[1e999,2,3]]", "\ufeff[1,2]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := measure(data)
		if !json.Valid(withoutBOM(data)) || len(data) > maxValues {
			return
		}
		decoder := json.NewDecoder(bytes.NewReader(withoutBOM(data)))
		decoder.UseNumber()
		var want shape
		if depth := addValue(t, decoder, &want); depth > maxDepth {
			require.Equal(t, errTooDeep, err)
			return
		}
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

// addValue adds the decoder's next value to a shape, and returns how deeply it is nested.
func addValue(t *testing.T, decoder *json.Decoder, to *shape) (depth int) {
	token, err := decoder.Token()
	require.NoError(t, err)
	to.hasNull = to.hasNull || token == nil
	if _, opens := token.(json.Delim); !opens {
		return 0
	}
	for items := 1; decoder.More(); items++ {
		if token == json.Delim('{') {
			addValue(t, decoder, to) // the member's name
		} else {
			to.longestList = max(to.longestList, items)
		}
		to.values++
		depth = max(depth, addValue(t, decoder, to))
	}
	_, err = decoder.Token()
	require.NoError(t, err)
	return depth + 1
}
