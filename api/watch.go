package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
)

var keepAlive = []byte(":\n\n")

func (s *server) watchRoutes() {
	handleRaw[struct {
		InRing
		LastEventID string `header:"Last-Event-ID" doc:"Resume after the event with this id."`
	}, struct {
		Body ring.Delta `contentType:"text/event-stream" doc:"Server-sent events: a snapshot, then one delta an epoch. This is the data of each."`
	}](s, route{http.MethodGet, ringPath + "/watch", access.Reader, "watch", "Follow a ring's epochs"}, s.watch)
}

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
	first := keepAlive
	if watch.Whole != nil {
		first, err = s.coordinator.FramedWhole(c.Request.Context(), watch, frame)
		if err != nil {
			return err
		}
	}
	c.Header("Content-Type", "text/event-stream")
	c.Header("Cache-Control", "no-store")
	c.Header("X-Accel-Buffering", "no") // nginx would hold events back
	out := stream{w: c.Writer, control: http.NewResponseController(c.Writer.(unwrapper).Unwrap())}
	out.write(first)
	at, gone := watch.At, c.Request.Context().Done()
	ticker := time.NewTicker(wire.KeepAlive)
	defer ticker.Stop()
	for out.err == nil && c.Request.Context().Err() == nil {
		select {
		case <-at.Done: // epochs that are ready together leave in one write
		default:
			if out.flush(); out.err != nil {
				return nil
			}
			select {
			case <-at.Done:
			case <-gone:
				return nil
			case <-ticker.C:
				// Cut off from etcd, it must not tell clients that they are up to date.
				if s.coordinator.Ready() != nil {
					return nil
				}
				out.write(keepAlive)
				continue
			}
		}
		if at = at.Next; at == nil {
			break
		}
		out.write(at.Framed(frame))
	}
	return nil
}

// unwrapper gets at net/http's writer, since gin's hides the errors of a flush.
type unwrapper interface{ Unwrap() http.ResponseWriter }

// stream stops writing at its first error, such as the listener's timeout for
// a watcher that does not read.
type stream struct {
	w       http.ResponseWriter
	control *http.ResponseController
	err     error
}

func (s *stream) write(data []byte) {
	if s.err == nil {
		_, s.err = s.w.Write(data)
	}
}

func (s *stream) flush() {
	if s.err == nil {
		s.err = s.control.Flush()
	}
}
