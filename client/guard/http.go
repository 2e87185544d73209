package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/ringward/ringward/client/internal/exchange"
)

// TicketHeader carries the ticket, in the form of a URL query, so that any bytes in
// a key or an id stay text.
const TicketHeader = "Ringward-Ticket"

// The headers that node.Guard puts on an answer.
const (
	// HandledHeader is "1" if the answer comes from a handler which took the
	// request's key, and otherwise "0". A read's 404 with "0" says nothing about the key.
	HandledHeader = "Ringward-Handled"
	// RefusedHeader says that the request had no effect, and gives the Refusal's Epoch.
	RefusedHeader = "Ringward-Refused"
	// UnknownHeader is "1" if the request failed, and may have taken effect.
	UnknownHeader = "Ringward-Unknown"
)

// NewRequest returns a request for a path at the ticket's address, which is
// reached by plain HTTP unless it names a scheme.
func (t Ticket) NewRequest(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	base := strings.TrimRight(t.Addr, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	return http.NewRequestWithContext(ctx, method, base+path, body)
}

// Do sends a request with the ticket, and returns a reply only if it counts as
// the node's answer: a status of 2xx, or for a read also a handler's own 304, 404
// or 410. A node's refusal, or a failure to connect, is a *Refusal, and any other
// status is a *StatusError. Any other failure of the network, while reading the
// body too, is ErrUnknown. Redirects are not followed. A nil client is
// http.DefaultClient.
func (t Ticket) Do(client *http.Client, req *http.Request) (*http.Response, error) {
	if t.Op == Write && replayable(req) {
		return nil, fmt.Errorf("net/http may send this %s request twice, so it cannot carry a write: use POST, PUT or DELETE, with no Idempotency-Key", req.Method)
	}
	if client == nil {
		client = http.DefaultClient
	}
	reply, err := t.send(client, req)
	if err != nil {
		return nil, err
	}
	if err := t.checkReply(client, req, reply); err != nil {
		reply.Body.Close()
		return nil, err
	}
	return reply, nil
}

// send returns whatever reply comes, and fails only for the network.
func (t Ticket) send(client *http.Client, req *http.Request) (*http.Response, error) {
	req.Header.Set(TicketHeader, t.Encode())
	reply, err := exchange.Do(client, req, 0)
	if why := whyUnsent(err); why != nil {
		return nil, &Refusal{Reason: why.Error()}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	reply.Body = replyBody{reply.Body}
	return reply, nil
}

// closedIdle is the text of an error that net/http does not export. It gives that
// error only if it had closed the connection before the request was put on it. Even
// so, it sends only a GET and the like again.
const closedIdle = "http: server closed idle connection"

// whyUnsent returns the cause of a failure, if that shows that no byte of the request
// was sent. Otherwise it returns nil.
func whyUnsent(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return failed
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && failed.Err.Error() == closedIdle {
		return failed.Err
	}
	return nil
}

// Encode returns every field but Addr, as printable ASCII that ParseTicket reads.
func (t Ticket) Encode() string {
	fields := url.Values{
		"uid": {t.UID}, "node": {t.Node}, "key": {t.Key}, "op": {t.Op.String()}, "version": {strconv.FormatUint(t.Version, 10)},
	}
	if !t.Stamp.IsZero() {
		fields.Set("stamp", t.Stamp.String())
	}
	return fields.Encode()
}

func refusalIn(header http.Header) (epoch uint64, refused bool) {
	epoch, err := strconv.ParseUint(header.Get(RefusedHeader), 10, 64)
	return epoch, err == nil
}

// replayable reports whether net/http would send a request again after losing its connection.
func replayable(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return req.Header["Idempotency-Key"] != nil || req.Header["X-Idempotency-Key"] != nil
}

// replyBody turns a failure to read into ErrUnknown.
type replyBody struct{ io.ReadCloser }

func (b replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return n, err
}

// TicketOf reads the ticket that Do sent.
func TicketOf(req *http.Request) (Ticket, error) { return ParseTicket(req.Header.Get(TicketHeader)) }

// ParseTicket reads what Ticket.Encode returned.
func ParseTicket(text string) (Ticket, error) {
	fields, err := url.ParseQuery(text)
	t := Ticket{UID: fields.Get("uid"), Node: fields.Get("node"), Key: fields.Get("key")}
	for _, op := range []Op{Read, Write, Forward} {
		if fields.Get("op") == op.String() {
			t.Op = op
		}
	}
	if err == nil {
		t.Version, err = strconv.ParseUint(fields.Get("version"), 10, 64)
	}
	addressed := t.UID != "" && t.Node != ""
	if err != nil || !addressed || t.Op == 0 || !fields.Has("key") {
		return Ticket{}, errors.New("the request needs a header " + TicketHeader + ": uid=UID&node=ID&key=KEY&op=read|write&version=N, percent-encoded")
	}
	if fields.Has("stamp") {
		if err := t.Stamp.UnmarshalText([]byte(fields.Get("stamp"))); err != nil {
			return Ticket{}, fmt.Errorf("header %s: %w", TicketHeader, err)
		}
	}
	return t, nil
}

// WriteError answers with an error in the way that Do reads: 421 for a
// *Refusal, 503 for ErrUnknown and 500 for any other.
func WriteError(w http.ResponseWriter, err error) {
	if errors.Is(err, ErrUnknown) {
		w.Header().Set(UnknownHeader, "1")
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else if refusal, ok := errors.AsType[*Refusal](err); ok {
		w.Header().Set(RefusedHeader, strconv.FormatUint(refusal.Epoch, 10))
		http.Error(w, refusal.Reason, http.StatusMisdirectedRequest)
	} else {
		w.Header().Set(UnknownHeader, "1")
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
