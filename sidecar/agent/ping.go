package agent

import (
	"fmt"
	"sync/atomic"
	"time"
)

const pingsPerTimeout = 10

// keepPinging ends the session once the application is gone, is silent for limit, or
// has failed its pings or the checks of its storage for that long.
func (s *session) keepPinging(limit time.Duration) {
	for sleep(s.ctx, limit/pingsPerTimeout) {
		s.awaitGoodPing(limit)
	}
}

// awaitGoodPing bears with a ping that waits in line behind other requests. To kill an
// application for being busy would only make the others busier.
func (s *session) awaitGoodPing(limit time.Duration) {
	var lastFailure atomic.Pointer[error]
	ended := make(chan struct{})
	s.tasks.Go(func() {
		defer close(ended)
		s.pingUntilWell(limit/pingsPerTimeout, &lastFailure)
	})
	for wait := limit; isOverdue(ended, wait); {
		silence := sharedClock() - time.Duration(s.lastAnswer.Load())
		if failure := lastFailure.Load(); failure != nil {
			s.fail(fmt.Errorf("the application has not been well for %s: %w", limit, *failure))
			return
		}
		if silence >= limit {
			s.fail(fmt.Errorf("the application has answered no ping for %s", limit))
			return
		}
		wait = max(limit-silence, limit/pingsPerTimeout)
	}
}

func (s *session) pingUntilWell(pause time.Duration, lastFailure *atomic.Pointer[error]) {
	for {
		err := s.call(s.ctx, "ping", struct{}{}, nil)
		if err == nil {
			err = s.checkStorage()
		}
		if err == nil || s.ctx.Err() != nil {
			return
		}
		if lastFailure.Swap(&err) == nil {
			s.log.Warn("the application is not well", "error", err)
		}
		sleep(s.ctx, pause)
	}
}

// isOverdue waits until ended is closed, or else for limit.
func isOverdue(ended <-chan struct{}, limit time.Duration) bool {
	overdue := make(chan struct{})
	defer whenOverdue(limit, func() { close(overdue) })()
	select {
	case <-ended:
		return false
	case <-overdue:
		return true
	}
}
