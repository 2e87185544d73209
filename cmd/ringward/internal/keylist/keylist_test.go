package keylist

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func collect(keys Keys) ([]string, error) {
	var all []string
	for key, err := range keys {
		if err != nil {
			return all, err
		}
		all = append(all, key)
	}
	return all, nil
}

func TestKeyLists(t *testing.T) {
	for _, text := range []string{"a\nb c\n", "\ufeffa\r\n\r\n \r\nb c", "\xff\xfea\x00\n\x00b\x00 \x00c\x00"} {
		keys, err := collect(Read(strings.NewReader(text)))
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b c"}, keys)
	}
	for _, text := range []string{"a\nb \n", "a\n\xe9\n", "a\nb\rc\n", "a\n\ufeffb\n", "a\n" + strings.Repeat("b", maxLine+1)} {
		_, err := collect(Read(strings.NewReader(text)))
		assert.ErrorContains(t, err, "line 2")
	}
	keys, err := collect(ReadRaw(strings.NewReader("\ufeffa\r\n\n \xe9")))
	require.NoError(t, err)
	assert.Equal(t, []string{"\ufeffa\r", "", " \xe9"}, keys)
}
