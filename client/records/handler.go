package records

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// Handler serves a Client's requests and those of other nodes. Mount it at
// node.PeersPath, in place of Node.Peers. It checks no credentials.
func (s Store) Handler(n *node.Node) http.Handler {
	h := handler{Store: s, node: n}
	mux := http.NewServeMux()
	mux.Handle("POST "+getPath, endpoint(guard.Read, h.get))
	mux.Handle("POST "+stampsPath, endpoint(guard.Read, h.get))
	mux.Handle("POST "+putPath, endpoint(guard.Write, h.put))
	mux.Handle("POST "+scanPath, endpoint(guard.Read, h.scan))
	mux.Handle("/", noteEarlierNodes(n.Peers()))
	return mux
}

// A handler reads its whole request before it is admitted, and writes nothing while
// it is. So a caller that stalls holds up no handoff.
type handler struct {
	Store
	node *node.Node
}

// request is one that has been read.
type request struct {
	*http.Request
	ticket guard.Ticket
	frames []frame
}

func endpoint(op guard.Op, serve func(http.ResponseWriter, request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		read, err := readRequest(w, r, op)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			http.Error(w, fmt.Sprintf("a request may have %d bytes", maxBody), http.StatusRequestEntityTooLarge)
			return
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		serve(w, read)
	})
}

func readRequest(w http.ResponseWriter, r *http.Request, op guard.Op) (request, error) {
	ticket, err := guard.TicketOf(r)
	switch {
	case err != nil:
		return request{}, err
	case ticket.Op != op:
		return request{}, fmt.Errorf("this path takes no %s requests", ticket.Op)
	case r.ContentLength > maxBody:
		return request{}, &http.MaxBytesError{Limit: maxBody}
	}
	body, err := readAll(http.MaxBytesReader(w, r.Body, maxBody), r.ContentLength)
	if err != nil {
		return request{}, err
	}
	frames, err := parseStream(body, maxKeys)
	return request{Request: r, ticket: ticket, frames: frames}, err
}

// callerTimeout is how long a caller may take to send a request, or to take a part of an answer.
const callerTimeout = 30 * time.Second

// writeAnswer gives up on a caller that has stopped reading. net/http lifts the deadline
// after the request.
func writeAnswer(w http.ResponseWriter, part []byte) error {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(callerTimeout)) // a wrapped writer may have none
	_, err := w.Write(part)
	return err
}

// alreadyEnded makes Node.Admit refuse what it would otherwise hold.
var alreadyEnded = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// admit admits one of a request's keys. It holds only a lone key for the node to catch
// up: among many it would keep the others waiting, and a handoff waiting for those.
func (h handler) admit(r request, f *frame) (node.Request, error) {
	if !f.kind.isRecord() {
		return node.Request{}, errUnexpected(f.kind)
	}
	ticket := r.ticket
	ticket.Key = string(f.Key)
	ticket.Version = f.Hash
	ticket.Stamp = f.Stamp
	if len(r.frames) > 1 {
		return h.node.Admit(alreadyEnded, ticket)
	}
	return h.node.Admit(r.Context(), ticket)
}

func (h handler) get(w http.ResponseWriter, r request) {
	answer := []byte(header)
	var lastFloor purge.Floor
	for i := range r.frames {
		record, floor, err := h.getOne(r, &r.frames[i])
		if floor != lastFloor {
			answer = appendFloor(answer, floor)
			lastFloor = floor
		}
		record.Position = Position{} // the caller knows the key
		if r.URL.Path == stampsPath {
			record.Value = nil
		}
		if err != nil {
			answer = appendError(answer, err)
		} else {
			answer = record.Append(answer)
		}
		if len(answer) >= pageBytes {
			if err := writeAnswer(w, answer); err != nil {
				return
			}
			answer = answer[:0]
		}
	}
	_ = writeAnswer(w, appendEnd(answer))
}

func (h handler) getOne(r request, f *frame) (Record, purge.Floor, error) {
	admitted, err := h.admit(r, f)
	if err != nil {
		return Record{}, purge.Floor{}, err
	}
	defer admitted.Done() //nolint:errcheck // in case the storage panics
	record, err := h.Storage.Get(r.Context(), Position{Hash: admitted.Hash, Key: f.Key})
	if err != nil {
		return Record{}, purge.Floor{}, storageError(err)
	}
	if err := checkLengths(0, len(record.Value)); err != nil {
		return Record{}, purge.Floor{}, err
	}
	floor := h.node.Floor(ring.Span{First: admitted.Hash, Last: admitted.Hash})
	return record, floor, admitted.Done()
}

// storageError keeps only the text. A storage may be another ring's client, whose
// refusal must not pass for this node's.
func storageError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New("the storage failed: " + err.Error())
}

func (h handler) put(w http.ResponseWriter, r request) {
	answer := []byte(header)
	for _, err := range h.putAll(r) {
		if err != nil {
			answer = appendError(answer, err)
		} else {
			answer = Record{}.Append(answer)
		}
	}
	_ = writeAnswer(w, appendEnd(answer))
}

// putAll returns an error for each frame.
func (h handler) putAll(r request) []error {
	errs := make([]error, len(r.frames))
	// These three have an element for each key that is admitted.
	admitted := make([]node.Request, 0, len(r.frames))
	writes := make([]Record, 0, len(r.frames))
	places := make([]int, 0, len(r.frames))
	defer func() {
		for i := range admitted {
			_ = admitted[i].Done() // in case the storage panics
		}
	}()
	for i := range r.frames {
		one, err := h.admit(r, &r.frames[i])
		if err != nil {
			errs[i] = err
			continue
		}
		write := r.frames[i].Record
		write.Hash = one.Hash
		write.Stamp = one.Stamp()
		admitted = append(admitted, one)
		writes = append(writes, write)
		places = append(places, i)
	}

	encode := func(i int) []byte { return h.encodeWrite(writes[i]) }
	merge := func(indexes []int) error {
		batch := make([]Record, len(indexes))
		for j, i := range indexes {
			batch[j] = writes[i]
		}
		return storageError(h.Storage.Merge(r.Context(), batch))
	}
	for i, err := range node.CommitMany(r.Context(), admitted, encode, merge) {
		errs[places[i]] = errors.Join(err, admitted[i].Done())
	}
	return errs
}

// encodeWrite returns a write as any node of the fleet imports it.
func (s Store) encodeWrite(r Record) []byte {
	if s.Earlier != nil {
		return s.Earlier.Append(r, nil)
	}
	return appendEnd(r.Append([]byte(header)))
}

func (h handler) scan(w http.ResponseWriter, r request) {
	if len(r.frames) != 1 || r.frames[0].kind != nextFrame {
		http.Error(w, "a scan takes one frame, with the position to start at", http.StatusBadRequest)
		return
	}
	answer := []byte(header)
	add := func(record Record) { answer = record.Append(answer) }
	var floor purge.Floor
	c := cursor{next: nextIn(r.frames[0])}
	err := h.node.ReadRange(r.ticket, c.next.Hash, func(span ring.Span) (more bool, err error) {
		if c.done {
			c = newCursor(span)
		}
		c.last = span.Last
		floor = floor.Max(h.node.Floor(span))
		err = c.advance(r.Context(), h.Storage, pageBytes-len(answer), add)
		return len(answer) < pageBytes, storageError(err)
	})
	if err != nil {
		guard.WriteError(w, err)
		return
	}
	answer = appendFloor(answer, floor)
	switch {
	case !c.done:
		answer = appendNext(answer, c.next)
	case c.last < math.MaxUint64:
		answer = appendNext(answer, Position{Hash: c.last + 1})
	}
	_ = writeAnswer(w, appendEnd(answer))
}
