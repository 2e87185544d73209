package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// Copies and all the calls of repair have one shape: a ticket and some bytes go to a
// path of the source, and a stream comes back.

// maxPeerAnswer bounds an answer that is held in memory.
const maxPeerAnswer = 64 << 20

// streamFromSource calls a job's source, and has use read the answer to its end.
func (n *Node) streamFromSource(ctx context.Context, j *handoff.Job, rate *bandwidth, path string, request []byte, use func(io.Reader) error) error {
	requestCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	maxSilence := n.leaseTTL()
	// Before it answers, the source may also hold the request until it has caught up.
	silence := time.AfterFunc(maxHold+maxSilence, func() { cancel(errors.New("the source went silent")) })
	defer silence.Stop()
	ticket := guard.Ticket{UID: n.ringUID, Node: j.Source.ID, Addr: j.Source.Addr, Op: guard.Read, Version: j.Version}
	j.AwaitSource(n.now())
	body, err := n.postToPeer(requestCtx, ticket, path, request)
	j.StopAwaitingSource()
	if err != nil {
		return err
	}
	defer body.Close()
	silence.Stop()
	stream := &streamReader{body: body, silence: silence, maxSilence: maxSilence, job: j, now: n.now, ctx: ctx, turn: n.newTurn(rate)}
	if err := use(copiedIn{from: stream, client: n.client}); err != nil {
		return err
	}
	return stream.checkComplete()
}

// readFromSource is streamFromSource for an answer that is not records.
func (n *Node) readFromSource(ctx context.Context, j *handoff.Job, rate *bandwidth, path string, request []byte) (answer []byte, err error) {
	err = n.streamFromSource(ctx, j, rate, path, request, func(r io.Reader) (err error) {
		answer, err = io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(r), maxPeerAnswer))
		return err
	})
	return answer, err
}

// admitFunc is the core's Export or Share.
type admitFunc func(*guard.Ticket, ring.Spans) (*handoff.Job, handoff.Verdict)

// streamAsJob answers with what write writes, as a job that the core may cancel.
func (n *Node) streamAsJob(w http.ResponseWriter, r *http.Request, admit admitFunc, ticket guard.Ticket, spans ring.Spans, write func(context.Context, io.Writer) error) {
	var j *handoff.Job
	var ctx context.Context
	err := n.holdUntilAdmitted(r.Context(), func() (verdict handoff.Verdict, admitted bool) {
		j, verdict = admit(&ticket, spans)
		if j != nil {
			ctx = n.jobContext(r.Context(), j)
		}
		return verdict, j != nil
	})
	if err != nil {
		guard.WriteError(w, err)
		return
	}
	defer func() { n.finishJob(ctx, j, err) }()
	err = sendStream(ctx, w, n.newTurn(&n.throttle.out), n.leaseTTL()/4, func(w io.Writer) error {
		return write(ctx, copiedOut{to: w, client: n.client})
	})
}

// readPeerRequest has decode read the body. Unless ok, it has answered with an error.
func readPeerRequest(w http.ResponseWriter, r *http.Request, decode func(body []byte) error) (_ guard.Ticket, ok bool) {
	ticket, err := guard.TicketOf(r)
	var body []byte
	if err == nil {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxBody))
	}
	if err == nil {
		err = decode(body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return ticket, err == nil
}

var errNoSpans = errors.New(`the body must list spans, as [{"first": "0", "last": "99"}]`)

// readSpansRequest is readPeerRequest for a body that lists spans.
func readSpansRequest(w http.ResponseWriter, r *http.Request) (ticket guard.Ticket, spans ring.Spans, ok bool) {
	ticket, ok = readPeerRequest(w, r, func(body []byte) error {
		if err := json.Unmarshal(body, &spans); err != nil {
			return err
		}
		if len(spans) == 0 {
			return errNoSpans
		}
		return checkSpans(spans)
	})
	return ticket, spans.Union(nil), ok
}

func checkSpans(spans ring.Spans) error {
	for _, s := range spans {
		if s.Last < s.First {
			return errNoSpans
		}
	}
	return nil
}
