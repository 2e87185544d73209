package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/net/http/httpguts"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/gzipstream"
	"github.com/ringward/ringward/ring"
)

const watchPath = ringPath + "/watch"

func (s *server) watchRoutes() {
	handleRaw[watchInput, watchOutput](s, route{
		id: "watch", method: http.MethodGet, path: watchPath, role: access.Reader,
		summary: "Follow a ring's epochs",
	}, s.watch)
}

type watchInput struct {
	InRing
	LastEventID string `header:"Last-Event-ID" doc:"Resume after the event with this id."`
}

type watchOutput struct {
	Body ring.Delta `contentType:"text/event-stream" doc:"Server-sent events: a snapshot, then one delta an epoch. This is the data of each."`
}

// keepAlive is an empty comment, in the format of server-sent events.
var keepAlive = []byte(":\n\n")

// frame makes a server-sent event of an epoch's JSON.
func frame(r *coordinator.Record, data []byte) []byte {
	event := "delta"
	if r.Whole {
		event = "snapshot"
	}
	return fmt.Appendf(make([]byte, 0, len(data)+80), "event: %s\nid: %s\ndata: %s\n\n", event, ring.Mark(r.Epoch, r.Checksum), data)
}

func (s *server) watch(c *gin.Context) error {
	if _, err := parseQuery(c); err != nil {
		return err
	}
	watch, err := s.coordinator.Watch(c.Request.Context(), c.Param("ring"), c.GetHeader("Last-Event-ID"))
	if err != nil {
		return err
	}
	defer s.coordinator.Unwatch()
	first, err := s.firstEventOf(c.Request, watch)
	if err != nil {
		return err
	}
	c.Header("Content-Type", "text/event-stream")
	c.Header("Cache-Control", "no-store")
	c.Header("X-Accel-Buffering", "no") // nginx would hold events back
	var events io.Writer = c.Writer
	opening := first.text
	if first.compressed != nil {
		c.Header("Content-Encoding", "gzip")
		stream := first.compressed.Continue(c.Writer)
		defer stream.Close() // a watcher that has gone is nobody's error
		events, opening = stream, first.compressed.Bytes()
	}
	if err := s.coordinator.Limiter().SendEvent(c.Request.Context(), c.Writer, opening); err == nil {
		s.sendDeltas(c.Request.Context(), events, http.NewResponseController(c.Writer.(unwrapper).Unwrap()), watch.At)
	}
	return nil // once the stream has begun, it can only end
}

// shortestCompressed is the size from which a snapshot is compressed. A shorter
// one takes a few packets either way.
const shortestCompressed = 16 << 10

// firstEvent is a snapshot, or a keep-alive for a watcher that resumes.
type firstEvent struct {
	text []byte
	// compressed is nil unless the stream is to be sent with gzip.
	compressed *gzipstream.Beginning
}

func (s *server) firstEventOf(req *http.Request, watch coordinator.Watch) (first firstEvent, err error) {
	if watch.Whole == nil {
		return firstEvent{text: keepAlive}, nil
	}
	// This does not match "gzip;q=0", nor any other weight. Plain text suits every caller.
	takesGzip := httpguts.HeaderValuesContainsToken(req.Header["Accept-Encoding"], "gzip")
	err = s.coordinator.EncodeWhole(req.Context(), watch, func() {
		first.text = watch.Whole.Framed(frame)
		if takesGzip && len(first.text) >= shortestCompressed {
			first.compressed = watch.Whole.Compressed(frame)
		}
	})
	return first, err
}

// sendDeltas sends each epoch after the one that the watcher has. It returns when
// the watcher is gone or does not read, the ring is deleted, or etcd is lost.
func (s *server) sendDeltas(ctx context.Context, w io.Writer, control *http.ResponseController, sent *coordinator.Record) {
	ticker := time.NewTicker(wire.KeepAlive)
	defer ticker.Stop()
	// Only now, so that a client does not move to another coordinator in the middle of its snapshot.
	if notice := s.notice(); notice != "" && s.coordinator.Limiter().SendEvent(ctx, w, wire.KeepAliveWith(notice)) != nil {
		return
	}
	for ctx.Err() == nil {
		// Epochs that are ready together leave in one write, so it flushes only before it waits.
		if !isClosed(sent.Done) {
			if err := control.Flush(); err != nil {
				return
			}
		}
		var event []byte
		select {
		case <-sent.Done:
			sent = sent.Next
			if sent == nil {
				return // no epoch follows, as when the ring was deleted
			}
			event = sent.Framed(frame)
		case <-ticker.C:
			if s.coordinator.Ready() != nil {
				return // cut off from etcd, it must not tell clients that they are up to date
			}
			event = keepAlive
			if notice := s.notice(); notice != "" {
				event = wire.KeepAliveWith(notice)
			}
		case <-ctx.Done():
			return
		}
		if err := s.coordinator.Limiter().SendEvent(ctx, w, event); err != nil {
			return
		}
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// unwrapper gets at net/http's writer, since gin's hides the errors of a flush.
type unwrapper interface{ Unwrap() http.ResponseWriter }
