package api

import (
	"fmt"

	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/gzipstream"
	"github.com/ringward/ringward/ring"
)

// shortestCompressed is the size from which a snapshot is compressed. A shorter
// one takes a few packets either way.
const shortestCompressed = 16 << 10

// frame makes a server-sent event of an epoch's JSON.
func frame(r *coordinator.Record, data []byte) []byte {
	event := "delta"
	if r.Whole {
		event = "snapshot"
	}
	return fmt.Appendf(make([]byte, 0, len(data)+80), "event: %s\nid: %s\ndata: %s\n\n", event, ring.Mark(r.Epoch, r.Checksum), data)
}

// eventEncoder gives the bytes of one watcher's events. Those of an epoch are shared
// with all other watchers. The stream is plain unless snapshot decides otherwise.
type eventEncoder struct {
	gzipped bool
	stream  gzipstream.Stream
}

// snapshot can only be a stream's first event.
func (e *eventEncoder) snapshot(r *coordinator.Record, takesGzip bool) []byte {
	text := r.Framed(frame)
	e.gzipped = takesGzip && len(text) >= shortestCompressed
	if e.gzipped {
		return e.stream.Begin(r.Gzipped(frame))
	}
	return text
}

func (e *eventEncoder) delta(r *coordinator.Record) []byte {
	if e.gzipped {
		return e.stream.Add(r.Gzipped(frame))
	}
	return r.Framed(frame)
}

func (e *eventEncoder) comment(text []byte) []byte {
	if e.gzipped {
		return e.stream.Add(gzipstream.Later(text))
	}
	return text
}

// end returns what follows the last event.
func (e *eventEncoder) end() []byte {
	if e.gzipped {
		return e.stream.End()
	}
	return nil
}
