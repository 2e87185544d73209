package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
)

// An agent relays a caller's request to the owner's agent as a POST with a ticket, and
// gets the application's answer as a 200. The real method, target and status are in
// headers. So no status of the application is taken for the guard's, or the reverse.
const (
	relayPath    = node.PeersPath + "v1/agent/request"
	methodHeader = "Ringward-Method"
	targetHeader = "Ringward-Target"
	statusHeader = "Ringward-Status"
	// wrappedPrefix goes before the name of each header that is wrapped.
	wrappedPrefix = "Ringward-Wrapped-"
)

// These headers would mean something to the relay itself. With an idempotency key, for
// one, net/http sends a POST twice.
var (
	wrappedInRequest = []string{"Authorization", "Idempotency-Key", "X-Idempotency-Key"}
	wrappedInAnswer  = []string{guard.UnknownHeader}
)

// relayGrace is how much longer than the application the owner's agent may take.
const relayGrace = 3 * time.Second

// serveByKey takes the path's rest, which is KEY/PATH.
func (a *Agent) serveByKey(w http.ResponseWriter, r *http.Request, rest string) error {
	segment, path, _ := strings.Cut(rest, "/")
	key, err := url.PathUnescape(segment)
	if err != nil {
		return refuse(http.StatusBadRequest, "the key must be percent-encoded: %v", err)
	}
	if err := checkKey(key); err != nil {
		return err
	}
	return a.serveRouted(w, r, key, "/"+path)
}

// serveByPartition takes the path's rest, which is N/PATH.
func (a *Agent) serveByPartition(w http.ResponseWriter, r *http.Request, rest string) error {
	number, path, _ := strings.Cut(rest, "/")
	key, err := keyOfPartition(a.client.Ring(), number)
	if err != nil {
		return err
	}
	return a.serveRouted(w, r, key, "/"+path)
}

func (a *Agent) serveRouted(w http.ResponseWriter, r *http.Request, key, target string) error {
	if r.URL.RawQuery != "" {
		target += "?" + r.URL.RawQuery
	}
	req, err := a.readRequest(w, r, r.Method, target)
	if err != nil {
		return err
	}
	var got answer
	err = call.Owner(r.Context(), a.client, key, req.op(), func(ctx context.Context, ticket guard.Ticket) (err error) {
		if ticket.Node == a.config.Node.ID {
			got, err = a.passGuarded(ctx, ticket, req)
		} else {
			got, err = a.relay(ctx, ticket, req)
		}
		return err
	})
	if errors.Is(err, guard.ErrUnknown) {
		got = unknownAnswer(http.StatusBadGateway, err)
	} else if err != nil {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	got.write(w)
	return nil
}

func (a *Agent) readRequest(w http.ResponseWriter, r *http.Request, method, target string) (request, error) {
	if !a.isExclusive() {
		return request{}, refuse(http.StatusNotFound, "ring %s is shared, so no key has a single owner to take a request: use %sKEY", a.config.Node.Ring, recordsPath)
	}
	body, err := readBody(w, r, maxBody)
	if err != nil {
		return request{}, err
	}
	return newRequest(method, target, r.Header, body)
}

// relay sends a request to another agent.
func (a *Agent) relay(ctx context.Context, ticket guard.Ticket, req request) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, a.config.CallTimeout+relayGrace)
	defer cancel()
	out, err := ticket.NewRequest(ctx, http.MethodPost, relayPath, bytes.NewReader(req.body))
	if err != nil {
		return answer{}, err
	}
	out.Header = wrap(req.header, wrappedInRequest)
	out.Header.Set(methodHeader, req.method)
	out.Header.Set(targetHeader, req.target.RequestURI())
	addNoUserAgent(out.Header)
	response, err := ticket.Do(a.peers, out)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()

	got := answer{header: endToEnd(response.Header)}
	unwrap(response.Header, got.header, wrappedInAnswer)
	got.status, _ = strconv.Atoi(response.Header.Get(statusHeader))
	if got.status < http.StatusOK || got.status > 999 {
		return answer{}, fmt.Errorf("%w: node %s did not answer as an agent does", guard.ErrUnknown, ticket.Node)
	}
	got.body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBody))
	if err != nil {
		return answer{}, fmt.Errorf("%w: the answer of node %s: %s", guard.ErrUnknown, ticket.Node, err.Error())
	}
	return got, nil
}

// serveRelayed is the owner's side of relay.
func (a *Agent) serveRelayed(w http.ResponseWriter, r *http.Request) error {
	req, err := a.readRequest(w, r, r.Header.Get(methodHeader), r.Header.Get(targetHeader))
	if err != nil {
		return err
	}
	unwrap(r.Header, req.header, wrappedInRequest)
	got, err := a.passTicketed(r, req)
	if err != nil {
		return err
	}
	header := wrap(got.header, wrappedInAnswer)
	header.Set(statusHeader, strconv.Itoa(got.status))
	answer{status: http.StatusOK, header: header, body: got.body}.write(w)
	return nil
}

// serveTicketed answers a caller that has found the owner by itself, as client/call does.
func (a *Agent) serveTicketed(w http.ResponseWriter, r *http.Request) error {
	req, err := a.readRequest(w, r, r.Method, r.URL.RequestURI())
	if err != nil {
		return err
	}
	got, err := a.passTicketed(r, req)
	if err != nil {
		return err
	}
	w.Header().Set(guard.HandledHeader, "1")
	got.write(w)
	return nil
}

func (a *Agent) passTicketed(r *http.Request, req request) (answer, error) {
	ticket, err := guard.TicketOf(r)
	if err != nil {
		return answer{}, refuse(http.StatusBadRequest, "%v", err)
	}
	if ticket.Op == guard.Forward {
		return answer{}, refuse(http.StatusBadRequest, "this path takes no %s requests", ticket.Op)
	}
	if err := checkKey(ticket.Key); err != nil {
		return answer{}, err
	}
	return a.passGuarded(r.Context(), ticket, req)
}

// wrap returns a copy in which some headers have other names.
func wrap(header http.Header, names []string) http.Header {
	wrapped := header.Clone()
	for _, name := range names {
		if values, has := wrapped[name]; has {
			delete(wrapped, name)
			wrapped[wrappedPrefix+name] = values
		}
	}
	return wrapped
}

func unwrap(from, to http.Header, names []string) {
	for _, name := range names {
		if values, has := from[wrappedPrefix+name]; has {
			to[name] = values
		}
	}
}

// addNoUserAgent keeps net/http from adding its own.
func addNoUserAgent(header http.Header) {
	if _, has := header["User-Agent"]; !has {
		header.Set("User-Agent", "")
	}
}
