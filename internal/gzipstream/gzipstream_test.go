package gzipstream_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/gzipstream"
)

// The reader sees only what has been written so far. It fails if it needs more than that.
func TestEveryPieceCanBeReadAtOnceAndTheStreamEndsWhole(t *testing.T) {
	first := bytes.Repeat([]byte("the beginning "), 10_000)
	beginning := gzipstream.First(first)
	random := rand.NewChaCha8([32]byte{})
	for _, sizes := range [][]int{{}, {1, 3, 0, 4000}, {32_768, 65_534, 65_535, 65_536, 200_000, 1}} {
		var wire bytes.Buffer
		var stream gzipstream.Stream
		wire.Write(stream.Begin(beginning))
		require.Less(t, wire.Len(), len(first)/10)
		reader, err := gzip.NewReader(&wire)
		require.NoError(t, err)
		expect := func(text []byte) {
			got := make([]byte, len(text))
			_, err := io.ReadFull(reader, got)
			require.NoError(t, err)
			require.Equal(t, text, got)
		}
		expect(first)
		for _, size := range sizes {
			text := make([]byte, size)
			_, _ = random.Read(text)
			wire.Write(stream.Add(gzipstream.Later(text)))
			expect(text)
		}
		wire.Write(stream.End())
		rest, err := io.ReadAll(reader)
		require.NoError(t, err, "the trailer has the text's checksum and size")
		require.Empty(t, rest)
	}
}
