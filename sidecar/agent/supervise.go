package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
)

// longestRestartPause is the most time between two sessions.
const longestRestartPause = 5 * time.Second

// member is the node of one session.
type member struct {
	*node.Node
	session *session
	// peerHandler is what other nodes call.
	peerHandler http.Handler
}

// supervisor runs one session after another.
type supervisor struct {
	*Agent
	// last is the member of the last session, until its application has let go.
	last *member
	// hasAnswered says that the application has opened a session at least once.
	hasAnswered bool
}

// runSessions returns once ctx has ended, or with an error that a new session would not mend.
func (a *Agent) runSessions(ctx context.Context) error {
	sv := &supervisor{Agent: a}
	pause := backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, MaxInterval: longestRestartPause, Multiplier: 2, RandomizationFactor: 0.25}
	for {
		began := time.Now()
		err := sv.runSession(ctx)
		_, appFailed := errors.AsType[appFailure](err)
		// A command that has never answered is likely wrong, and its user is watching.
		if !appFailed || !sv.hasAnswered || ctx.Err() != nil {
			return err
		}
		a.log.Error("the node is down until the application is back", "why", err)
		if time.Since(began) > 2*longestRestartPause {
			pause.Reset()
		}
		if !sleep(ctx, pause.NextBackOff()) {
			return nil
		}
	}
}

func (sv *supervisor) runSession(ctx context.Context) error {
	s := newSession(sv.appAddr, sv.config.CallTimeout, sv.log)
	defer s.close()
	m, err := sv.begin(ctx, s)
	if err != nil {
		if ctx.Err() != nil {
			s.stopChild()
			return nil
		}
		return cmp.Or(s.failure(), err)
	}
	sv.member.Store(m)
	sv.log.Info("serving", "addr", sv.config.Node.Addr)
	s.tasks.Go(func() { sv.logMembership(m) })

	select {
	case <-ctx.Done():
		return sv.stop(m)
	case <-s.ctx.Done():
		sv.setOutage(s.failure().Error())
		// With a context that has ended, the node hands nothing over and renews no more.
		// It releases its lease once the application has let go, if it has not run out.
		_ = m.Shutdown(s.ctx)
		sv.leaveBehind(m)
		return s.failure()
	}
}

// begin starts the application, opens the session, and then starts its node.
func (sv *supervisor) begin(ctx context.Context, s *session) (*member, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	if len(sv.config.Command) > 0 {
		if err := sv.startChild(ctx, s); err != nil {
			return nil, err
		}
	}
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	sv.hasAnswered = true
	sv.finishLast() // by its answer to the start, the application has let go of all that it had
	s.tasks.Go(func() { s.keepPinging(cmp.Or(sv.config.PingTimeout, sv.leaseTTL())) })
	return sv.startNode(ctx, s)
}

func (sv *supervisor) startNode(ctx context.Context, s *session) (_ *member, err error) {
	config := sv.config.Node
	config.PeerClient = sv.peers
	config.Stateless = !sv.config.keepsRecords()
	store := records.Store{Storage: &storage{session: s}}
	if sv.config.keepsRecords() {
		config.Store = store
		config.Dir, err = identityDir(ctx, s, config)
		if err != nil {
			return nil, err
		}
	}
	if sv.isExclusive() {
		owned := &ownerships{session: s}
		config.Acquire, config.Release = owned.acquire, owned.release
		config.CallPerPartition = true
		if s.child != nil {
			s.tasks.Go(func() { owned.keepDeadline(sv.leaseTTL() / 20) })
		}
	}
	n, err := node.Start(ctx, config)
	if err != nil {
		sv.last = &member{session: s} // it may have got as far as an acquire
		return nil, err
	}
	m := &member{Node: n, session: s, peerHandler: n.Peers()}
	if sv.config.keepsRecords() {
		m.peerHandler = store.Handler(n)
	}
	return m, nil
}

// logMembership says how the join went. A node that is no member goes on: it may be added.
func (sv *supervisor) logMembership(m *member) {
	err := m.Ready(m.session.ctx)
	if err == nil {
		sv.log.Info("ready")
	} else if m.session.ctx.Err() == nil && !errors.Is(err, node.ErrClosed) {
		sv.log.Warn("not a member", "error", err)
	}
}

// stop is the orderly end. The application runs until the node has no more use for it.
func (sv *supervisor) stop(m *member) error {
	ctx, cancel := context.WithTimeout(m.session.ctx, nodeStopTimeout)
	defer cancel()
	sv.stopping.Store(true)
	err := m.Shutdown(ctx)
	if err != nil {
		m.session.fail(fmt.Errorf("the application held up the stop: %w", err))
		sv.leaveBehind(m)
		return m.session.failure()
	}
	sv.stopServers()
	m.session.stopChild()
	return nil
}

// leaveBehind deals with a node that was shut down while its application may be at work.
func (sv *supervisor) leaveBehind(m *member) {
	sv.last = m
	if m.session.child != nil {
		<-m.session.letGo // the session's end has the child killed
		sv.finishLast()
	}
}

// finishLast lets the last session's node release its lease and its directory.
func (sv *supervisor) finishLast() {
	if sv.last == nil {
		return
	}
	sv.last.session.noteLetGo()
	if sv.last.Node != nil {
		sv.last.Wait()
	}
	sv.last = nil
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
