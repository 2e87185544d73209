package api

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/coordinator/workqueue"
)

// unpacedReply is how much of a reply is encoded without waiting for a turn.
const unpacedReply = 32 << 10

// keepsLease reports whether a route is one that must never wait behind other requests.
func (r route) keepsLease() bool { return strings.HasPrefix(r.path, nodePath+"/lease") }

func (r route) takesBody() bool { return r.method == http.MethodPost || r.method == http.MethodPut }

// classOf says how soon a request is served when it has to wait. Without
// credentials every caller is an operator, so the route counts as well.
func classOf(who *access.Credential, r route) workqueue.Priority {
	reportsLoad := r.method == http.MethodPost && r.path == ringPath+"/load"
	switch {
	case !who.Role.Includes(access.Node):
		return workqueue.Reader
	case !who.Role.Includes(access.Operator) || reportsLoad:
		return workqueue.Node
	case r.role == access.Reader || r.path == backupPath:
		return workqueue.OperatorRead
	}
	return workqueue.OperatorChange
}

// exchange is a request on its way through the admission gate. It stands in for
// gin's writer, so that every reply is paced, and dropped if its reader is too slow.
type exchange struct {
	gin.ResponseWriter
	ctx     context.Context
	limiter *workqueue.Limiter
	request *workqueue.Request
	control *http.ResponseController
	// paced is false for a reply that waits for other things than a processor
	// between its pieces, or that must not wait at all.
	paced bool
	sent  int
	// cutShort says that the reply was given up because its reader kept others waiting.
	cutShort bool
	// turn is held while the body is decoded, and while a piece of the reply is encoded.
	turn *workqueue.Ticket
}

type exchangeKey struct{}

func (s *server) beginExchange(c *gin.Context, r route) *exchange {
	x := &exchange{
		ResponseWriter: c.Writer, limiter: s.coordinator.Limiter(), control: http.NewResponseController(c.Writer),
		paced: !r.keepsLease() && r.path != backupPath && r.path != ringPath+"/watch",
	}
	ctx := context.WithValue(c.Request.Context(), exchangeKey{}, x)
	x.ctx, x.request = x.limiter.Begin(ctx, classOf(holder(ctx), r))
	c.Request, c.Writer = c.Request.WithContext(x.ctx), x
	return x
}

func (x *exchange) end(c *gin.Context) {
	x.endTurn()
	workqueue.ReleaseHeld(x.ctx)
	c.Writer = x.ResponseWriter
}

func (x *exchange) endTurn() {
	if x.turn != nil {
		x.turn.Release()
		x.turn = nil
	}
}

// decoded ends the turn under which a request's body was decoded. Every handler
// that takes a body calls it before it does anything that may wait.
func decoded(ctx context.Context) {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		x.endTurn()
	}
}

// Write holds no turn while it waits for the reader.
func (x *exchange) Write(piece []byte) (written int, err error) {
	x.endTurn()
	err = x.request.Send(func() (err error) {
		written, err = x.ResponseWriter.Write(piece)
		return err
	}, func() { _ = x.control.SetWriteDeadline(time.Now()) })
	x.sent += written
	x.cutShort = x.cutShort || errors.Is(err, workqueue.ErrDropped)
	if err == nil && x.paced && x.sent >= unpacedReply {
		x.turn = x.limiter.EnterEncoding(x.ctx, x.sent)
	}
	return written, err
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter.(unwrapper).Unwrap() }
