package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// PeersPath is where to mount Peers.
const PeersPath = "/ringward/"

const (
	copyPath    = PeersPath + "v1/copy"
	forwardPath = PeersPath + "v1/forward"
)

// Peers returns the handler through which other nodes copy ranges and forward
// writes. A node with a Store must serve it at PeersPath. It gives access to the
// data and checks no credentials, so protect it as you do the service itself.
func (n *Node) Peers() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+copyPath, n.export)
	mux.Handle("POST "+forwardPath, n.admitting(guard.Forward, http.HandlerFunc(n.receive)))
	return mux
}

// receive stores a write that a range's owner forwards.
func (n *Node) receive(w http.ResponseWriter, r *http.Request) {
	limit := int64(n.config.MaxRecord)
	var record []byte
	var err error
	if r.ContentLength <= limit {
		// It is read whole, since a record that is cut short must not reach the store.
		record, err = io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over || r.ContentLength > limit {
		http.Error(w, n.errRecordTooLarge().Error(), http.StatusRequestEntityTooLarge)
		return
	}
	if err == nil && n.config.Store != nil {
		err = n.config.Store.Import(r.Context(), bytes.NewReader(record))
	}
	if err != nil {
		guard.WriteError(w, err)
	}
}

func (n *Node) errRecordTooLarge() error {
	return fmt.Errorf("the record is over the limit of %d bytes: write less, or raise Config.MaxRecord on every node", n.config.MaxRecord)
}

// export serves a copy as its source.
func (n *Node) export(w http.ResponseWriter, r *http.Request) {
	var spans ring.Spans
	ticket, err := guard.TicketOf(r)
	if err == nil {
		err = json.NewDecoder(http.MaxBytesReader(w, r.Body, wire.MaxBody)).Decode(&spans)
	}
	if err == nil && (len(spans) == 0 || slices.ContainsFunc(spans, func(s ring.Span) bool { return s.Last < s.First })) {
		err = errors.New(`the body must list the spans to copy, as [{"first": "0", "last": "99"}]`)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	spans = spans.Union(nil)
	var j *handoff.Job
	var ctx context.Context
	if err := n.hold(r.Context(), func() (verdict handoff.Verdict, _ bool) {
		if j, verdict = n.core.Export(&ticket, spans); j != nil {
			ctx = n.track(r.Context(), j)
		}
		return verdict, j != nil
	}); err != nil {
		guard.WriteError(w, err)
		return
	}
	defer func() { n.finish(ctx, j, err) }()
	err = sendStream(ctx, w, n.ttl()/4, func(w io.Writer) error {
		if n.config.Store == nil {
			return nil
		}
		return n.config.Store.Export(ctx, spans, w)
	})
}

// copy merges a complete copy from one source into the store.
func (n *Node) copy(ctx context.Context, j *handoff.Job) error {
	spans, err := json.Marshal(j.Spans)
	if err != nil {
		return err
	}
	request, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := n.ttl()
	silence := time.AfterFunc(patience+limit, func() { cancel(errors.New("the source went silent")) })
	defer silence.Stop()
	ticket := guard.Ticket{UID: n.uid, Node: j.Source.ID, Addr: j.Source.Addr, Op: guard.Read, Version: j.Version}
	body, err := n.post(request, ticket, copyPath, spans)
	if err != nil {
		return err
	}
	defer body.Close()
	silence.Stop()
	stream := &streamReader{body: body, silence: silence, limit: limit, progress: &j.Progress}
	if err := n.config.Store.Import(ctx, stream); err != nil {
		return err
	}
	return stream.complete()
}

// forward returns once the incoming node has a write, or no longer needs it.
func (n *Node) forward(ctx context.Context, served *handoff.ServedSpan, key string, record []byte) error {
	for pause := n.pauses(); ; {
		ticket, needed, last := n.gate.Forward(served, key)
		switch {
		case !n.gate.LeaseHolds(served):
			return errLapsed
		case !needed:
			return nil
		}
		// A new route, such as an abort, ends the attempt and the pause after it.
		attempt, cancel := context.WithTimeout(ctx, patience+n.ttl())
		watched := make(chan struct{})
		go func() {
			defer close(watched)
			defer cancel()
			_ = n.await(attempt, func() bool {
				now, _, _ := n.gate.Forward(served, key)
				return now != ticket || !n.gate.LeaseHolds(served) || n.open.Err() != nil
			})
		}()
		body, err := n.post(attempt, ticket, forwardPath, record)
		last = last || statusOf(err) == http.StatusRequestEntityTooLarge
		if err == nil {
			body.Close()
		} else if !last {
			sleep(attempt, pause.NextBackOff())
		}
		cancel()
		if <-watched; err == nil {
			return nil
		}
		if last || ctx.Err() != nil || n.open.Err() != nil {
			// Only the text: the peer's refusal must not pass for this node's.
			return fmt.Errorf("%w: forwarding to node %s: %s", guard.ErrUnknown, ticket.Node, err.Error())
		}
	}
}

func (n *Node) post(ctx context.Context, ticket guard.Ticket, path string, body []byte) (io.ReadCloser, error) {
	if n.config.PeerAddr != nil {
		ticket.Addr = n.config.PeerAddr(ticket.Addr)
	}
	request, err := ticket.NewRequest(ctx, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	reply, err := ticket.Do(n.peers, request)
	if statusOf(err) == http.StatusNotFound {
		return nil, fmt.Errorf("%s answered 404 Not Found: it must serve Node.Peers at %s", ticket.Addr, PeersPath)
	}
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		reply.Body.Close()
		return nil, fmt.Errorf("%s answered %d, which Node.Peers never does", ticket.Addr, reply.StatusCode)
	}
	return reply.Body, nil
}

// statusOf returns the HTTP status with which a call to a peer failed, or zero.
func statusOf(err error) int {
	if status, ok := errors.AsType[*guard.StatusError](err); ok {
		return status.Code
	}
	return 0
}
