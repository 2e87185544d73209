package kv

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportHoldsNoRecordPastTheLimit(t *testing.T) {
	s, err := openStore(filepath.Join(t.TempDir(), "kv.db"))
	require.NoError(t, err)
	defer s.db.Close()
	from := strings.NewReader(`{"value": "` + strings.Repeat("A", 8*MaxValue))
	require.ErrorIs(t, s.Import(t.Context(), from), ErrTooLong)
	require.Greater(t, from.Len(), 5*MaxValue, "the rest is not read")
}
