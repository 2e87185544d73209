package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

type sse struct {
	t     *testing.T
	lines *bufio.Reader
	// encoding is what lines still has to be decoded from. inflated says that net/http has done so.
	encoding string
	inflated bool
}

func (c curl) watch(lastEventID string) sse {
	return c.openWatch("Last-Event-ID", lastEventID)
}

// openWatch asks for the stream with one header. Unless that is Accept-Encoding,
// net/http asks for gzip and inflates the reply.
func (c curl) openWatch(header, value string) sse {
	req, err := http.NewRequestWithContext(ringtest.Context(c.t), http.MethodGet, c.URL+"/v1/rings/r/watch", nil)
	require.NoError(c.t, err)
	req.Header.Set(header, value)
	res, err := http.DefaultClient.Do(req)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = res.Body.Close() })
	require.Equal(c.t, "text/event-stream", res.Header.Get("Content-Type"))
	return sse{t: c.t, lines: bufio.NewReader(res.Body), encoding: res.Header.Get("Content-Encoding"), inflated: res.Uncompressed}
}

// expect requires the next event to be of this kind and epoch, and returns its id.
func (s sse) expect(kind string, epoch uint64) (id string) {
	s.t.Helper()
	fields := map[string]string{}
	for {
		line, err := s.lines.ReadString('\n')
		require.NoError(s.t, err)
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		fields[name] = value
		if name == "data" {
			require.Equal(s.t, kind, fields["event"])
			require.Contains(s.t, value, fmt.Sprintf(`"epoch":%d,"phase":`, epoch))
			return fields["id"]
		}
	}
}

func TestWatchResumesOrStartsOver(t *testing.T) {
	c := serve(t)
	c.timed("a")
	stream := c.watch("")
	mark := stream.expect("snapshot", 2)
	c.run(ringtest.Join("b"))
	for _, s := range []sse{stream, c.watch(mark), c.watch("2")} {
		for epoch := uint64(3); epoch <= 6; epoch++ {
			s.expect("delta", epoch)
		}
	}
	for _, unknown := range []string{"99", "2-0", "junk"} {
		c.watch(unknown).expect("snapshot", 6)
	}

	c.must(204, "DELETE r?force=true", "")
	_, err := io.ReadAll(stream.lines)
	require.NoError(t, err, "the stream ends with its ring")
	c.timed("a")
	c.watch(mark).expect("snapshot", 2)
}

func TestLongSnapshotIsCompressedForThoseWhoAsk(t *testing.T) {
	c := serve(t)
	c.timed()
	encoding := func(accepted string) string {
		return c.openWatch("Accept-Encoding", accepted).encoding
	}
	require.Empty(t, encoding("gzip"), "the snapshot is short")
	c.run(ringtest.Join(ringtest.IDs(300)...))
	for accepted, want := range map[string]string{"gzip": "gzip", "br, GZip , zstd": "gzip", "identity": "", "br": "", "gzip;q=0": "", "*;q=0": ""} {
		assert.Equal(t, want, encoding(accepted), accepted)
	}
	assert.False(t, c.openWatch("Last-Event-ID", "2").inflated, "a watcher that resumes gets no snapshot")

	compressed := c.openWatch("Accept", "text/event-stream")
	require.True(t, compressed.inflated)
	streams := []sse{compressed, c.openWatch("Accept-Encoding", "identity")}
	for _, s := range streams {
		s.expect("snapshot", 2)
	}
	c.run(ringtest.Join("late"))
	for _, s := range streams {
		for epoch := uint64(3); epoch <= 6; epoch++ {
			s.expect("delta", epoch)
		}
	}
	c.must(204, "DELETE r?force=true", "")
	for _, s := range streams {
		_, err := io.ReadAll(s.lines)
		require.NoError(t, err, "the stream ends whole")
	}
}

func TestWatcherThatReadsNothingHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	c := curl{ringtest.Start(t), t} // its stream ends within an event, which no schema describes
	c.timed()
	c.watch("")
	live := ringtest.Dial(t, client.Config{Endpoints: []string{c.URL}, Ring: "r"})
	// Together these epochs are far more than a socket's buffers hold.
	for round := range 12 {
		var batch change.Batch
		for i := range 2000 {
			batch.Join = append(batch.Join, change.Member{ID: fmt.Sprintf("%0250d", i), Fields: change.Fields{Addr: fmt.Sprintf("%0250d", round)}})
		}
		require.NoError(t, live.WaitFor(ringtest.Context(t), c.run(batch).Epoch))
	}
	owner, _ := live.Owner("k")
	assert.Equal(t, fmt.Sprintf("%0250d", 11), owner.Addr)
}
