package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The agent's calls to its application are POSTs with JSON, under controlPath.
const controlPath = "/ringward/"

// sessionHeader is on every request to the application. A start gives it a new value,
// and the application answers 421 to any other. That one rule covers two dangers. An
// application that has restarted knows no session, so it serves nothing from the state
// that it has forgotten. And a request that was held up on its way cannot take effect
// once a later session has begun.
const sessionHeader = "Ringward-Session"

const (
	// appIdleTimeout is below the 2 s after which some servers close an idle connection.
	// A request that met such a close would be left in doubt.
	appIdleTimeout = time.Second
	// childStartTimeout is how long a child may take to answer its first call.
	childStartTimeout = 5 * time.Minute
	startRetryPause   = 50 * time.Millisecond
)

// appFailure is why a session has ended, if the application is at fault. It does not
// unwrap: a call that the session's end cuts short must not pass for one that was never sent.
type appFailure struct{ error }

var (
	errSessionClosed = errors.New("the session with the application has ended")
	errForgotten     = errors.New("the application does not know its session, so it has restarted or another agent has called it")
)

// session is the time in which one run of the application keeps answering.
type session struct {
	addr    string
	timeout time.Duration
	log     *slog.Logger
	http    *http.Transport
	// token is set by open.
	token string
	// child is nil if somebody else runs the application.
	child *child
	// lastAnswer is when the application last answered anything, by sharedClock.
	lastAnswer atomic.Int64
	// label is the value that its storage must keep under labelKey, or nil if it keeps no records.
	label atomic.Pointer[string]
	// writeFailed says that a write has failed since the storage was last checked.
	writeFailed atomic.Bool

	// ctx ends with the session. Nothing is sent to the application after that.
	ctx context.Context
	end context.CancelCauseFunc
	// letGo is closed after that, once the application has been killed or has begun a
	// later session. Until then it may be at work on all that it was sent.
	letGo     chan struct{}
	noteLetGo func()
	tasks     sync.WaitGroup
}

func newSession(addr string, timeout time.Duration, log *slog.Logger) *session {
	s := &session{addr: addr, timeout: timeout, log: log, letGo: make(chan struct{})}
	s.http = &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: appIdleTimeout, DisableCompression: true, MaxResponseHeaderBytes: maxHead}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.noteLetGo = sync.OnceFunc(func() { close(s.letGo) })
	return s
}

// fail ends the session. The first cause stays.
func (s *session) fail(why error) { s.end(appFailure{why}) }

// failure returns why the session has ended, or nil.
func (s *session) failure() error { return context.Cause(s.ctx) }

func (s *session) close() {
	s.end(errSessionClosed)
	s.tasks.Wait()
	s.http.CloseIdleConnections()
}

// open returns once the application has begun the session, is well, and is seen to refuse any other.
func (s *session) open(ctx context.Context) error {
	if s.child != nil {
		defer whenOverdue(childStartTimeout, func() {
			s.fail(fmt.Errorf("the application has not been well at %s within %s of its start", s.addr, childStartTimeout))
		})()
	}
	logAt := time.Now().Add(time.Second)
	for {
		// An attempt that was given up may still arrive. With the token of a later one,
		// it would make the application drop its partitions unnoticed.
		s.token = rand.Text()
		err := s.tryOpen(ctx)
		if err == nil || errors.Is(err, errIgnoresSession) {
			return err
		}
		if time.Now().After(logAt) {
			s.log.Warn("waiting for the application", "error", err)
			logAt = time.Now().Add(30 * time.Second)
		}
		if !sleep(ctx, startRetryPause) {
			return ctx.Err()
		}
	}
}

var errIgnoresSession = errors.New("the application took a request of another session, so its restarts would go unnoticed: " +
	"have it answer 421 unless " + sessionHeader + " is that of the last " + controlPath + "start")

func (s *session) tryOpen(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if _, err := s.post(ctx, s.token, "start", struct{}{}, maxBody); err != nil {
		return err
	}
	// Or one that keeps failing its pings would count as up after each start.
	if _, err := s.post(ctx, s.token, "ping", struct{}{}, maxBody); err != nil {
		return err
	}
	_, err := s.post(ctx, rand.Text(), "ping", struct{}{}, maxBody)
	if isMisdirected(err) {
		return nil
	}
	if _, declined := errors.AsType[*declinedError](err); err == nil || declined {
		return errIgnoresSession
	}
	return err
}

// declinedError is an answer that is no success. The application is done with that call.
type declinedError struct {
	call   string
	status int
	text   []byte
}

func (e *declinedError) Error() string {
	return fmt.Sprintf("the application answered %s with %d %.200q", controlPath+e.call, e.status, bytes.TrimSpace(e.text))
}

func isMisdirected(err error) bool {
	declined, ok := errors.AsType[*declinedError](err)
	return ok && declined.status == http.StatusMisdirectedRequest
}

// isUnsent reports whether a request failed before the application could see it.
func isUnsent(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

// isGone is not true of every failure to connect: the agent may be out of descriptors.
func isGone(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

// call makes one call, and decodes its answer into result unless that is nil. It ends
// the session if the application turns out to be gone.
func (s *session) call(ctx context.Context, name string, arguments, result any) error {
	if err := s.failure(); err != nil {
		return err
	}
	limit := int64(maxBody)
	if result != nil {
		limit = maxStorageAnswer
	}
	answer, err := s.post(ctx, s.token, name, arguments, limit)
	switch {
	case isMisdirected(err):
		s.fail(errForgotten)
		return errForgotten
	case isGone(err):
		s.fail(fmt.Errorf("the application has stopped listening: %w", err))
		return err
	case err != nil || result == nil:
		return err
	}
	if err := json.Unmarshal(answer, result); err != nil {
		return fmt.Errorf("the application's answer to %s: %w", controlPath+name, err)
	}
	return nil
}

// callToTheEnd is for a call that changes the application. Nothing but the session's end
// cuts it short, and a lost answer ends the session. So while the session lasts, a call
// that has returned has no further effect.
func (s *session) callToTheEnd(name string, arguments any) error {
	err := s.call(s.ctx, name, arguments, nil)
	if _, declined := errors.AsType[*declinedError](err); err != nil && !declined && !isUnsent(err) {
		s.fail(fmt.Errorf("the application gave no answer to %s: %w", controlPath+name, err))
	}
	return err
}

func (s *session) post(ctx context.Context, token, name string, arguments any, limit int64) ([]byte, error) {
	body, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.addr+controlPath+name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{sessionHeader: {token}, "Content-Type": {"application/json"}}
	response, err := s.roundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
	if response.StatusCode/100 != 2 {
		return nil, &declinedError{call: name, status: response.StatusCode, text: answer}
	}
	return answer, err
}

func (s *session) roundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.http.RoundTrip(request)
	if err == nil {
		s.lastAnswer.Store(int64(sharedClock()))
	}
	return response, err
}

// whenOverdue calls f after limit, unless stop is called first. It waits in two steps,
// so that an agent which wakes from a pause first reads the answers that came meanwhile,
// and does not blame its application for the delay.
func whenOverdue(limit time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(limit/4*3, func() {
		if sleep(ctx, limit/4) {
			f()
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}
