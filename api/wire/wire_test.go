package wire_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
)

func TestAppendRouteIsTheJSONOfRoute(t *testing.T) {
	const odd = `"é\<&>`
	addrs := map[string]string{"a": "a:1", odd: "unix:/" + odd}
	d := &ring.Delta{Name: "r", UID: "u", Epoch: 9, Phase: ring.Cutover, Settings: new(ring.Defaults()), Ranges: ring.Ranges{
		{Span: ring.Span{First: 0, Last: 0}, Version: 1, Owners: []string{odd, "a"}},
		{Span: ring.Span{First: 1, Last: 1}, Version: 9, Owners: []string{"a"}, Next: []string{odd}, Moving: true},
		{Span: ring.Span{First: 2, Last: 2}, Version: 9, Owners: []string{"a"}, Moving: true},
		{Span: ring.Span{First: 3, Last: ring.Everything.Last}, Version: 2},
	}}
	for id, addr := range addrs {
		d.Nodes = append(d.Nodes, ring.Node{ID: id, Addr: addr, Weight: 1, State: ring.Active, Up: id == "a"})
	}
	d.Settings.Replicas = 2
	r, err := ring.Build(d)
	require.NoError(t, err)
	none, a, both := []string{}, []string{"a"}, []string{odd, "a"}
	for _, want := range []wire.Route{
		{Hash: 0, Version: 1, Owner: odd, Read: both, Write: both, Down: []string{odd}, Addrs: addrs},
		{Hash: 1, Version: 9, Owner: odd, Read: []string{odd}, Write: both, Old: a, New: []string{odd}, WriteQuorum: 2, Down: []string{odd}, Addrs: addrs},
		{Hash: 2, Version: 9, Read: none, Write: a, Old: a, New: none, WriteQuorum: 2, Addrs: map[string]string{"a": "a:1"}},
		{Hash: ring.Everything.Last, Version: 2, Read: none, Write: none, WriteQuorum: 2, Addrs: map[string]string{}},
	} {
		want.Epoch = 9
		data, err := json.Marshal(want)
		require.NoError(t, err)
		require.JSONEq(t, string(data), string(wire.AppendRoute(nil, r, r.RouteOfHash(want.Hash))))
	}
}

const events = "id: 1\nevent: snapshot\ndata: {\"epoch\":1}\n\n: alive\n\nevent: news\ndata: ?\n\ndata:{\"epoch\":2}\nevent:delta\n\n"

// epochsOf returns the epoch of each event, and zero for each keep-alive.
func epochsOf(stream io.Reader) (epochs []uint64, err error) {
	err = wire.ReadStream(stream, func(d *ring.Delta) error {
		if d == nil {
			d = &ring.Delta{}
		}
		epochs = append(epochs, d.Epoch)
		return nil
	})
	return epochs, err
}

func TestReadStreamDeliversEveryWholeEvent(t *testing.T) {
	reset := errors.New("connection reset")
	for name, c := range map[string]struct {
		stream io.Reader
		end    error
	}{
		"plain":        {strings.NewReader(events), io.ErrUnexpectedEOF},
		"CRLF":         {strings.NewReader(strings.ReplaceAll(events, "\n", "\r\n")), io.ErrUnexpectedEOF},
		"byte by byte": {iotest.OneByteReader(strings.NewReader(events)), io.ErrUnexpectedEOF},
		"long lines":   {strings.NewReader(strings.ReplaceAll(events, "{", "{"+strings.Repeat(" ", 70_000))), io.ErrUnexpectedEOF},
		"cut in data":  {strings.NewReader(events + "event: delta\ndata: {\"epo"), io.ErrUnexpectedEOF},
		"cut after it": {strings.NewReader(events + "event: delta\ndata: {\"epoch\":3}\n"), io.ErrUnexpectedEOF},
		"error with the last bytes": {
			iotest.DataErrReader(io.MultiReader(strings.NewReader(events), iotest.ErrReader(reset))), reset,
		},
	} {
		epochs, err := epochsOf(c.stream)
		require.Equal(t, []uint64{1, 0, 0, 2}, epochs, name)
		require.ErrorIs(t, err, c.end, name)
	}
	_, err := epochsOf(strings.NewReader("event: delta\ndata: <html>\n\n"))
	require.ErrorContains(t, err, "reading the watch stream")
}

func FuzzReadStream(f *testing.F) {
	f.Add([]byte(events))
	f.Add([]byte("event: delta\ndata: {\"nodes\":[{},{}],\"ranges\":\"AICAQA==\"}\n\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := epochsOf(bytes.NewReader(stream))
		runtime.ReadMemStats(&after)
		require.Error(t, err, "a watch stream has no proper end")
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20+500*len(stream)))
	})
}
