package workqueue_test

import (
	"bytes"
	"io"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/coordinator/workqueue"
)

func TestWatchersThatDoNotReadHoldUpNoOther(t *testing.T) {
	limiter := workqueue.New(workqueue.Config{})
	event := bytes.Repeat([]byte("0123456789"), 300_000)
	var stalled sync.WaitGroup
	defer stalled.Wait()
	for range runtime.GOMAXPROCS(0) {
		reader, writer := io.Pipe()
		defer reader.Close()
		stalled.Go(func() { assert.ErrorIs(t, limiter.SendEvent(t.Context(), writer, event), io.ErrClosedPipe) })
		_, err := reader.Read(make([]byte, 1)) // it has had its turn
		require.NoError(t, err)
	}
	var got bytes.Buffer
	require.NoError(t, limiter.SendEvent(t.Context(), &got, event))
	require.True(t, bytes.Equal(event, got.Bytes()))
}
