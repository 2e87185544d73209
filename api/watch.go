package api

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/net/http/httpguts"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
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

func (s *server) watch(c *gin.Context) error {
	if _, err := parseQuery(c); err != nil {
		return err
	}
	watch, err := s.coordinator.Watch(c.Request.Context(), c.Param("ring"), c.GetHeader("Last-Event-ID"))
	if err != nil {
		return err
	}
	defer s.coordinator.Unwatch()
	var encoder eventEncoder
	first, err := s.firstEvent(c.Request, watch, &encoder)
	if err != nil {
		return err
	}
	c.Header("Content-Type", "text/event-stream")
	c.Header("Cache-Control", "no-store")
	c.Header("X-Accel-Buffering", "no") // nginx would hold events back
	if encoder.gzipped {
		c.Header("Content-Encoding", "gzip")
	}
	if err := s.coordinator.Limiter().SendEvent(c.Request.Context(), c.Writer, first); err == nil {
		s.sendDeltas(c.Request.Context(), c.Writer, &encoder, watch.At)
		_, _ = c.Writer.Write(encoder.end()) // a watcher that has gone is nobody's error
	}
	return nil // once the stream has begun, it can only end
}

// firstEvent returns a snapshot, or a keep-alive for a watcher that resumes.
func (s *server) firstEvent(req *http.Request, watch coordinator.Watch, encoder *eventEncoder) (first []byte, err error) {
	if watch.Whole == nil {
		return keepAlive, nil
	}
	// This does not match "gzip;q=0", nor any other weight. Plain text suits every caller.
	takesGzip := httpguts.HeaderValuesContainsToken(req.Header["Accept-Encoding"], "gzip")
	err = s.coordinator.EncodeWhole(req.Context(), watch, func() { first = encoder.snapshot(watch.Whole, takesGzip) })
	return first, err
}

// sendDeltas sends each epoch after the one that the watcher has. It returns when
// the watcher is gone or does not read, the ring is deleted, or etcd is lost.
func (s *server) sendDeltas(ctx context.Context, w http.ResponseWriter, encoder *eventEncoder, sent *coordinator.Record) {
	control := http.NewResponseController(w.(unwrapper).Unwrap())
	ticker := time.NewTicker(wire.KeepAlive)
	defer ticker.Stop()
	// Only now, so that a client does not move to another coordinator in the middle of its snapshot.
	if notice := s.notice(); notice != "" && s.coordinator.Limiter().SendEvent(ctx, w, encoder.comment(wire.KeepAliveWith(notice))) != nil {
		return
	}
	ended := ctx.Done() // asking ctx each time would go through all its parents
	for !isClosed(ended) {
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
			event = encoder.delta(sent)
		case <-ticker.C:
			if s.coordinator.Ready() != nil {
				return // cut off from etcd, it must not tell clients that they are up to date
			}
			event = keepAlive
			if notice := s.notice(); notice != "" {
				event = wire.KeepAliveWith(notice)
			}
			event = encoder.comment(event)
		case <-ended:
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
