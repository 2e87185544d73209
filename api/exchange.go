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

// replyPiece is how much of a reply is encoded in one turn. The first piece needs none.
const replyPiece = 32 << 10

// isLeaseCall reports whether a route is one that must never wait behind other requests.
func (r route) isLeaseCall() bool { return strings.HasPrefix(r.path, nodePath+"/lease") }

// isStream reports whether a route's reply waits for other things than a processor between its pieces.
func (r route) isStream() bool { return r.path == backupPath || r.path == watchPath }

func (r route) takesBody() bool { return r.method == http.MethodPost || r.method == http.MethodPut }

// priorityOf says how soon a request is served when it has to wait. Without
// credentials every caller is an operator, so the route counts as well.
func priorityOf(who *access.Credential, r route) workqueue.Priority {
	reportsLoad := r.method == http.MethodPost && r.path == loadPath
	onlyReads := r.role == access.Reader || r.path == backupPath
	switch {
	case !who.Role.Includes(access.Node):
		return workqueue.Reader
	case !who.Role.Includes(access.Operator) || reportsLoad:
		return workqueue.Node
	case onlyReads:
		return workqueue.OperatorRead
	default:
		return workqueue.OperatorChange
	}
}

// exchange ties one request and its reply to the coordinator's work queues. It
// stands in for gin's writer, so that a long reply is encoded in turns, and is
// given up if its reader keeps others waiting.
type exchange struct {
	gin.ResponseWriter
	ctx     context.Context
	limiter *workqueue.Limiter
	request *workqueue.Request
	control *http.ResponseController

	encodesInTurns bool
	// turn is held while the body is decoded, and while a piece of the reply is encoded.
	turn          *workqueue.Reservation
	sent          int
	readerDropped bool
}

type exchangeKey struct{}

func (s *server) beginExchange(c *gin.Context, r route) *exchange {
	x := &exchange{
		ResponseWriter: c.Writer,
		limiter:        s.coordinator.Limiter(),
		control:        http.NewResponseController(c.Writer),
		encodesInTurns: !r.isLeaseCall() && !r.isStream(),
	}
	ctx := context.WithValue(c.Request.Context(), exchangeKey{}, x)
	x.ctx, x.request = x.limiter.Begin(ctx, priorityOf(credentialOf(ctx), r))
	c.Request = c.Request.WithContext(x.ctx)
	c.Writer = x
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

// endDecoding ends the turn that takeBody got for decoding the body. A handler
// must call it before it calls the coordinator, which may wait for that same turn.
func endDecoding(ctx context.Context) {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		x.endTurn()
	}
}

// Write gives up its turn while it waits for the reader. It returns with a new
// one, under which its caller encodes the next piece.
func (x *exchange) Write(piece []byte) (written int, err error) {
	x.endTurn()
	write := func() (err error) {
		written, err = x.ResponseWriter.Write(piece)
		return err
	}
	interrupt := func() { _ = x.control.SetWriteDeadline(time.Now()) }
	err = x.request.Send(write, interrupt)
	x.sent += written
	if errors.Is(err, workqueue.ErrDropped) {
		x.readerDropped = true
	}
	if err == nil && x.encodesInTurns && x.sent >= replyPiece {
		x.turn = x.limiter.EnterEncoding(x.ctx, x.sent)
	}
	return written, err
}

// Unwrap returns net/http's own writer, for http.ResponseController.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter.(unwrapper).Unwrap() }
