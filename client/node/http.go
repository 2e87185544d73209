package node

import (
	"context"
	"net/http"
	"time"

	"github.com/ringward/ringward/client/guard"
)

type requestKey struct{}

// Guard returns middleware that lets through only the requests that the node may
// serve, as guard.Ticket.Do sends them. The handler finds its key with RequestOf.
// On an exclusive ring, an answer that comes after the lease has run out is
// withheld.
//
// A handoff waits for the handler to return, so it must not run for long.
func (n *Node) Guard(next http.Handler) http.Handler {
	return n.admitting(guard.Read|guard.Write, next)
}

// RequestOf returns the request that Guard admitted. It is good until the handler
// returns, and Guard calls its Done.
func RequestOf(r *http.Request) *Request {
	request, ok := r.Context().Value(requestKey{}).(*Request)
	if !ok {
		panic("node: RequestOf is called in a handler that is not behind Guard")
	}
	return request
}

func (n *Node) admitting(ops guard.Op, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
		term := request.term
		a := &answer{ResponseWriter: w, holds: func() bool { return n.gate.Holds(term) }, control: http.NewResponseController(w), ttl: n.ttl()}
		if r.Body != http.NoBody {
			r.Body = &patientBody{ReadCloser: r.Body, answer: a}
		}
		next.ServeHTTP(a, r.WithContext(context.WithValue(r.Context(), requestKey{}, &request)))
		if !a.begun {
			a.WriteHeader(http.StatusOK)
		}
		if a.withheld && a.sent {
			panic(http.ErrAbortHandler)
		}
	})
}

// answer withholds what a handler writes once the lease has run out.
type answer struct {
	http.ResponseWriter
	holds   func() bool
	control *http.ResponseController
	// ttl is how long a caller may leave one read or write stuck. Without a limit,
	// a paused caller would hold up every handoff of the range.
	ttl                   time.Duration
	begun, sent, withheld bool
}

func (a *answer) WriteHeader(status int) {
	if a.begun {
		return
	}
	if a.holds() {
		a.begun = status >= http.StatusOK
		a.sent = a.begun
		a.ResponseWriter.WriteHeader(status)
		return
	}
	a.begun, a.withheld = true, true
	clear(a.Header())
	guard.WriteError(a.ResponseWriter, errLapsed)
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	if a.withheld = a.withheld || !a.holds(); a.withheld {
		return 0, errLapsed
	}
	return patiently(a.control.SetWriteDeadline, a.ttl, a.ResponseWriter.Write, p)
}

// Flush sends what has been written.
func (a *answer) Flush() {
	a.WriteHeader(http.StatusOK)
	_, _ = patiently(a.control.SetWriteDeadline, a.ttl, func([]byte) (int, error) { return 0, a.control.Flush() }, nil)
}
