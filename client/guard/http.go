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
)

// The ticket is one header in the form of a URL query, so that any bytes in a
// key or an id stay text.
const (
	ticketHeader  = "Ringward-Ticket"
	refusedHeader = "Ringward-Refused"
	unknownHeader = "Ringward-Unknown"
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

// Do sends a request with the ticket. A node's refusal, or a failure to connect,
// is a *Refusal. Any other failure of the network, while reading the body too,
// is ErrUnknown. Redirects are not followed. A nil client is http.DefaultClient.
func (t Ticket) Do(client *http.Client, req *http.Request) (*http.Response, error) {
	if t.Op == Write && replayable(req) {
		return nil, fmt.Errorf("net/http may send this %s request twice, so it cannot carry a write: use POST, PUT or DELETE, with no Idempotency-Key", req.Method)
	}
	if client == nil {
		client = http.DefaultClient
	}
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	req.Header.Set(ticketHeader, url.Values{
		"uid": {t.UID}, "node": {t.Node}, "key": {t.Key}, "op": {t.Op.String()}, "version": {strconv.FormatUint(t.Version, 10)},
	}.Encode())
	reply, err := direct.Do(req)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return nil, &Refusal{Reason: failed.Error()}
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	if reply.Header.Get(unknownHeader) != "" {
		reply.Body.Close()
		return nil, fmt.Errorf("%w: the lease of node %s ran out before it answered", ErrUnknown, t.Node)
	}
	if epoch, err := strconv.ParseUint(reply.Header.Get(refusedHeader), 10, 64); err == nil {
		defer reply.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(reply.Body, 512))
		return nil, &Refusal{Epoch: epoch, Reason: strings.TrimSpace(string(reason))}
	}
	reply.Body = body{reply.Body}
	return reply, nil
}

func replayable(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return req.Header["Idempotency-Key"] != nil || req.Header["X-Idempotency-Key"] != nil
}

type body struct{ io.ReadCloser }

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return n, err
}

// TicketOf reads the ticket that Do sent.
func TicketOf(req *http.Request) (Ticket, error) {
	fields, err := url.ParseQuery(req.Header.Get(ticketHeader))
	t := Ticket{UID: fields.Get("uid"), Node: fields.Get("node"), Key: fields.Get("key")}
	for _, op := range []Op{Read, Write, Forward} {
		if fields.Get("op") == op.String() {
			t.Op = op
		}
	}
	if err == nil {
		t.Version, err = strconv.ParseUint(fields.Get("version"), 10, 64)
	}
	if err != nil || t.Op == 0 || t.UID == "" || t.Node == "" || !fields.Has("key") {
		return Ticket{}, errors.New("the request needs a header " + ticketHeader + ": uid=UID&node=ID&key=KEY&op=read|write&version=N, percent-encoded")
	}
	return t, nil
}

// WriteError answers with an error in the way that Do reads: 421 for a
// *Refusal, 503 for ErrUnknown and 500 for any other.
func WriteError(w http.ResponseWriter, err error) {
	if errors.Is(err, ErrUnknown) {
		w.Header().Set(unknownHeader, "1")
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else if refusal, ok := errors.AsType[*Refusal](err); ok {
		w.Header().Set(refusedHeader, strconv.FormatUint(refusal.Epoch, 10))
		http.Error(w, refusal.Reason, http.StatusMisdirectedRequest)
	} else {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
