package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// copyFromSource merges a complete copy from one source into the store.
func (n *Node) copyFromSource(ctx context.Context, j *handoff.Job) error {
	spans, err := json.Marshal(j.Spans)
	if err != nil {
		return err
	}
	requestCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	maxSilence := n.leaseTTL()
	// Before it answers, the source may also hold the request until it has caught up.
	silence := time.AfterFunc(maxHold+maxSilence, func() { cancel(errors.New("the source went silent")) })
	defer silence.Stop()
	ticket := guard.Ticket{UID: n.ringUID, Node: j.Source.ID, Addr: j.Source.Addr, Op: guard.Read, Version: j.Version}
	j.AwaitSource(n.now())
	body, err := n.postToPeer(requestCtx, ticket, copyPath, spans)
	j.StopAwaitingSource()
	if err != nil {
		return err
	}
	defer body.Close()
	silence.Stop()
	stream := &streamReader{body: body, silence: silence, maxSilence: maxSilence, job: j, now: n.now, ctx: ctx, turn: n.newTurn(&n.throttle.in)}
	if err := n.config.Store.Import(ctx, stream); err != nil {
		return err
	}
	return stream.checkComplete()
}

// serveCopy is the source's side of copyFromSource.
func (n *Node) serveCopy(w http.ResponseWriter, r *http.Request) {
	ticket, spans, err := readCopyRequest(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var j *handoff.Job
	var ctx context.Context
	err = n.holdUntilAdmitted(r.Context(), func() (verdict handoff.Verdict, admitted bool) {
		j, verdict = n.core.Export(&ticket, spans)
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
		if n.config.Store == nil {
			return nil
		}
		return n.config.Store.Export(ctx, spans, w)
	})
}

func readCopyRequest(w http.ResponseWriter, r *http.Request) (guard.Ticket, ring.Spans, error) {
	ticket, err := guard.TicketOf(r)
	if err != nil {
		return ticket, nil, err
	}
	var spans ring.Spans
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, wire.MaxBody)).Decode(&spans); err != nil {
		return ticket, nil, err
	}
	backwards := func(s ring.Span) bool { return s.Last < s.First }
	if len(spans) == 0 || slices.ContainsFunc(spans, backwards) {
		return ticket, nil, errors.New(`the body must list the spans to copy, as [{"first": "0", "last": "99"}]`)
	}
	return ticket, spans.Union(nil), nil
}
