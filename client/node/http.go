package node

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/ringward/ringward/client/guard"
)

// answerKey is the context key of a request's *answer.
type answerKey struct{}

var (
	errPanicked = errors.New("the handler panicked")
	errWithheld = errors.New("the guard has answered with an error in the handler's place")
)

// Guard returns middleware that lets through only the requests that the node may
// serve, as guard.Ticket.Do sends them. The handler finds its key with RequestOf.
// On an exclusive ring, an answer that comes after the lease has run out is
// withheld. So is a success after a Commit that failed.
//
// A handoff waits for the handler to return, so it must not run for long.
func (n *Node) Guard(next http.Handler) http.Handler {
	return n.guardOps(guard.Read|guard.Write, next)
}

// RequestOf returns the request that Guard admitted. It is good until the handler
// returns, and Guard calls its Done.
func RequestOf(r *http.Request) *Request {
	a, ok := r.Context().Value(answerKey{}).(*answer)
	if !ok {
		panic("node: RequestOf is called in a handler that is not behind Guard")
	}
	a.handled.Store(true)
	return &a.handlersCopy
}

// guardOps is Guard for a set of ops.
func (n *Node) guardOps(ops guard.Op, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(guard.HandledHeader, "0")
		ticket, err := guard.TicketOf(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if ticket.Op&ops == 0 {
			http.Error(w, "this path takes no "+ticket.Op.String()+" requests", http.StatusBadRequest)
			return
		}
		request, err := n.Admit(r.Context(), ticket)
		if err != nil {
			guard.WriteError(w, err)
			return
		}
		defer request.Done() //nolint:errcheck // answer checks the lease before each byte
		a := &answer{
			ResponseWriter: w,
			conn:           callerConn{w: w, control: http.NewResponseController(w), limit: n.leaseTTL()},
			request:        request,
			handlersCopy:   request,
		}
		a.handlersCopy.endedByGuard = true
		a.serve(next, r)
	})
}

// answer is the ResponseWriter that a guarded handler gets. It withholds whatever
// is written once the lease has run out, and a success for a write that was not stored.
type answer struct {
	http.ResponseWriter
	conn    callerConn
	request Request
	// handlersCopy is what RequestOf returns.
	handlersCopy Request
	// handled says that the handler took its key. A mux that found no route has not.
	handled atomic.Bool
	// status is the handler's, once that has been passed on.
	status int
	// withheld says that nothing more of the handler's answer is passed on.
	withheld bool
}

func (a *answer) serve(next http.Handler, r *http.Request) {
	if r.Body != http.NoBody {
		r.Body = &callerBody{ReadCloser: r.Body, conn: &a.conn}
	}
	returned := false
	defer func() {
		// Middleware that recovers from the panic would otherwise leave a 200.
		if !returned && !a.begun() {
			a.withhold(errPanicked)
		}
		if a.status/100 != 2 {
			a.request.state.addFault(declined) // so the node fetches the write from another replica
		}
	}()
	next.ServeHTTP(a, r.WithContext(context.WithValue(r.Context(), answerKey{}, a)))
	returned = true
	a.WriteHeader(http.StatusOK)
	bodyWithheld := a.status != 0 && a.withheld
	failedAfterSuccess := a.status/100 == 2 && a.request.checkStored() != nil
	if bodyWithheld || failedAfterSuccess {
		panic(http.ErrAbortHandler) // the only way to take a status back
	}
}

func (a *answer) begun() bool { return a.status != 0 || a.withheld }

// check says why a status must not be sent.
func (a *answer) check(status int) error {
	if err := a.request.checkLease(); err != nil {
		return err
	}
	if status/100 == 2 {
		return a.request.checkStored()
	}
	return nil
}

// withhold answers with an error in the handler's place.
func (a *answer) withhold(why error) {
	a.withheld = true
	clear(a.Header())
	guard.WriteError(a.ResponseWriter, why)
}

func (a *answer) WriteHeader(status int) {
	if a.begun() {
		return
	}
	if err := a.check(status); err != nil {
		a.withhold(err)
		return
	}
	if a.handled.Load() {
		a.Header().Set(guard.HandledHeader, "1")
	}
	if status == http.StatusInternalServerError {
		a.Header().Set(guard.UnknownHeader, "1")
	}
	if status >= http.StatusOK { // a 1xx is followed by the real status
		a.status = status
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	if err := a.check(a.status); err != nil {
		a.withheld = true
		return 0, err
	}
	if a.withheld {
		return 0, errWithheld
	}
	return a.conn.write(p)
}

// Flush sends what has been written.
func (a *answer) Flush() {
	a.WriteHeader(http.StatusOK)
	a.conn.flush()
}
