package ringstore_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// BenchmarkCheckDataDirectory checks a database of about 128 MiB, and the log that wrote it.
func BenchmarkCheckDataDirectory(b *testing.B) {
	dir := b.TempDir()
	s, err := ringstore.Open(b.Context(), ringstore.Config{DataDir: dir})
	require.NoError(b, err)
	for range 2048 {
		require.NoError(b, s.PutFiller(b.Context(), strings.Repeat("x", 60<<10)))
	}
	s.Close()
	dir += "/etcd"
	seal, err := datadir.SealOf(dir)
	require.NoError(b, err)
	for name, run := range map[string]func() error{
		"stop":              func() error { _, err := datadir.SealOf(dir); return err },
		"start":             func() error { return datadir.Check(dir, datadir.Progress{Seal: seal}) },
		"start after crash": func() error { return datadir.Check(dir, datadir.Progress{}) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, run())
			}
		})
	}
}
