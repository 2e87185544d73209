package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/internal/handoff"
)

func streamOf(ctx context.Context, data []byte, failure error) []byte {
	w := httptest.NewRecorder()
	_ = sendStream(ctx, w, turn{bandwidth: &bandwidth{}}, time.Microsecond, func(w io.Writer) error {
		_, err := w.Write(data)
		return errors.Join(err, failure)
	})
	return w.Body.Bytes()
}

func reader(stream []byte) *streamReader {
	return &streamReader{
		body: bytes.NewReader(stream), silence: time.NewTimer(time.Hour), maxSilence: time.Hour,
		job: &handoff.Job{}, now: func() time.Duration { return 0 },
		ctx: context.Background(), turn: turn{bandwidth: &bandwidth{}},
	}
}

func TestOnlyAWholeCopyIsComplete(t *testing.T) {
	large := bytes.Repeat([]byte("0123456789"), 20_000)
	whole := reader(streamOf(t.Context(), large, nil))
	got, err := io.ReadAll(whole)
	require.NoError(t, err)
	require.Equal(t, large, got)
	require.NoError(t, whole.checkComplete())
	require.EqualValues(t, len(large), whole.job.Progress.Load())

	stream := streamOf(t.Context(), []byte("record"), nil)
	require.ErrorContains(t, reader(stream).checkComplete(), "before it had read the whole copy")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	broken := [][]byte{streamOf(t.Context(), large, io.EOF), streamOf(cancelled, large, nil), []byte("<html>a proxy's page</html>")}
	for length := range bytes.LastIndexByte(stream, endFrame) + 5 {
		broken = append(broken, stream[:length])
	}
	for _, stream := range broken {
		r := reader(stream)
		_, err := io.ReadAll(r)
		require.Error(t, err)
		require.NotErrorIs(t, err, io.EOF)
		require.Error(t, r.checkComplete())
	}
}
