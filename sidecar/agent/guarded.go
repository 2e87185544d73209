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

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
)

// The headers that the owner's agent adds for its application.
const (
	keyHeader       = "Ringward-Key"
	partitionHeader = "Ringward-Partition"
	fenceHeader     = "Ringward-Fence"
)

// hungAfterTimeouts is how many times CallTimeout a request may stay unanswered before
// the application counts as hung. Its caller waits for only one of them.
const hungAfterTimeouts = 6

// outcome is what became of an admitted request.
type outcome struct {
	answer answer
	err    error
}

// passGuarded passes a request to the application if the guard admits it. Its error is
// a refusal, or wraps guard.ErrUnknown.
//
// The request stays admitted until the application has answered, even if the caller has
// gone. Otherwise its partition could move while the application is still at work on it.
func (a *Agent) passGuarded(ctx context.Context, ticket guard.Ticket, req request) (answer, error) {
	m, err := a.currentMember()
	if err != nil {
		return answer{}, err
	}
	admitted, err := m.Admit(ctx, ticket)
	if err != nil {
		return answer{}, err
	}
	done := make(chan outcome, 1)
	go m.session.runAdmitted(&admitted, req, done)
	select {
	case o := <-done:
		return o.answer, o.err
	case <-ctx.Done():
		return answer{}, fmt.Errorf("%w: %w", guard.ErrUnknown, ctx.Err())
	}
}

// runAdmitted sends the caller's outcome as soon as there is one. It ends the request
// once the application is known to be done with it.
func (s *session) runAdmitted(admitted *node.Request, req request, done chan<- outcome) {
	report := func(o outcome) {
		select {
		case done <- o:
		default: // the caller has been told that it took too long
		}
	}
	finished := make(chan struct{})
	defer close(finished)
	owned := admitted.Ownership()
	slow := time.AfterFunc(s.timeout, func() {
		report(outcome{answer: unknownAnswer(http.StatusGatewayTimeout, fmt.Errorf("the application has not answered within %s", s.timeout))})
		s.watchSlowRequest(owned, finished)
	})
	defer slow.Stop()

	got, err := s.pass(req, admitted.Key, owned)
	if errors.Is(err, guard.ErrUnknown) {
		report(outcome{err: err})
		<-s.letGo
	}
	leaseErr := admitted.Done()
	if err == nil {
		err = leaseErr
	}
	report(outcome{answer: got, err: err})
}

// watchSlowRequest keeps a request that is never answered from holding its partition for good.
func (s *session) watchSlowRequest(owned node.Ownership, finished <-chan struct{}) {
	owning, cancel := owned.Context(context.Background())
	defer cancel()
	defer s.expectLetGoAfter(owning, fmt.Sprintf("a request for partition %d", owned.Partition))()
	defer whenOverdue((hungAfterTimeouts-1)*s.timeout, func() {
		s.fail(fmt.Errorf("the application has not answered a request for partition %d within %s", owned.Partition, hungAfterTimeouts*s.timeout))
	})()
	<-finished
}

// pass sends a request to the application. Its error wraps guard.ErrUnknown only if the
// session ended while the request ran.
func (s *session) pass(req request, key string, owned node.Ownership) (answer, error) {
	if err := s.failure(); err != nil {
		return answer{}, &guard.Refusal{Reason: err.Error()}
	}
	out, err := http.NewRequestWithContext(s.ctx, req.method, "http://"+s.addr+req.target.RequestURI(), bytes.NewReader(req.body))
	if err != nil {
		return answer{}, refuse(http.StatusBadRequest, "%v", err)
	}
	out.Header = req.header.Clone()
	out.Header.Set(sessionHeader, s.token)
	out.Header.Set(keyHeader, escapeKey(key))
	out.Header.Set(partitionHeader, strconv.Itoa(owned.Partition))
	out.Header.Set(fenceHeader, fenceText(owned.Fence))
	addNoUserAgent(out.Header)
	hideIdempotencyKeys(out.Header)

	got, err := s.exchange(out)
	switch {
	case err == nil && got.status == http.StatusMisdirectedRequest && s.isOver():
		return answer{}, &guard.Refusal{Reason: s.failure().Error()}
	case err == nil:
		return got, nil
	case isUnsent(err):
		return answer{}, &guard.Refusal{Reason: "the application cannot be reached: " + err.Error()}
	case s.failure() != nil || s.isOver():
		return answer{}, fmt.Errorf("%w: %w", guard.ErrUnknown, s.failure())
	}
	// The application is well, and dropped this one request, as some do for an exception.
	return unknownAnswer(http.StatusBadGateway, fmt.Errorf("the application's answer: %w", err)), nil
}

func (s *session) exchange(out *http.Request) (answer, error) {
	response, err := s.roundTrip(out)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK {
		return answer{}, fmt.Errorf("it has the status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if err == nil && len(body) > maxBody {
		// The application is at work until it has sent the rest.
		_, _ = io.Copy(io.Discard, response.Body)
		err = fmt.Errorf("its body may have %d bytes", maxBody)
	}
	return answer{status: response.StatusCode, header: endToEnd(response.Header), body: body}, err
}

// isOver asks the application whether the session is over. One answer to a caller's
// request does not show that, since the caller may have caused it.
func (s *session) isOver() bool {
	_ = s.call(s.ctx, "ping", struct{}{}, nil)
	return s.failure() != nil
}

// hideIdempotencyKeys keeps net/http from sending a write twice. It looks for these
// names only in their canonical form, while letter case means nothing to the application.
func hideIdempotencyKeys(header http.Header) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, has := header[name]; has {
			delete(header, name)
			header[strings.ToLower(name)] = values
		}
	}
}

// escapeKey leaves only letters, digits and -_.~ as they are. So it does not matter
// whether the application's decoder takes a plus for a space.
func escapeKey(key string) string { return strings.ReplaceAll(url.QueryEscape(key), "+", "%20") }
