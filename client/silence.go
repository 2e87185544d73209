package client

import (
	"io"
	"sync"
	"time"
)

// firstShortLimit is how long a connection may be silent while the client is behind.
const firstShortLimit = time.Second

// Expect tells the client that an epoch exists, as another call to a coordinator
// has shown. Until it has that epoch, the client leaves a silent coordinator after
// a second instead of Config.Silence. It returns at once.
func (c *Client) Expect(epoch uint64) { c.silence.expect(epoch) }

// silenceTimer ends a watch whose connection has been silent for too long. The
// limit is shorter while the client is behind, since another coordinator may then
// have something for it.
type silenceTimer struct {
	// limit is Config.Silence.
	limit time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	running bool
	// epoch is the one that the client has.
	epoch uint64
	// expected is the newest epoch that is known to exist.
	expected uint64
	// choosing says that there are several coordinators, and none has answered yet.
	choosing bool
	// shortLimit applies while the client is behind. It doubles each time that it
	// runs out, so that a coordinator that is merely slow gets to answer.
	shortLimit time.Duration
}

// behind needs the lock.
func (s *silenceTimer) behind() bool { return s.choosing || s.epoch < s.expected }

func (s *silenceTimer) restartLocked() {
	s.running = true
	if s.behind() {
		s.timer.Reset(min(s.shortLimit, s.limit))
	} else {
		s.timer.Reset(s.limit)
	}
}

// start begins to time a new connection, and calls end if that stays silent.
func (s *silenceTimer) start(end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(s.limit, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.behind() {
			s.shortLimit = min(2*s.shortLimit, s.limit)
		}
		end()
	})
	s.restartLocked()
}

func (s *silenceTimer) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restartLocked()
}

// stop holds until the next start or restart.
func (s *silenceTimer) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = false
	s.timer.Stop()
}

func (s *silenceTimer) expect(epoch uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wasBehind := s.behind()
	s.expected = max(s.expected, epoch)
	if s.running && !wasBehind && s.behind() {
		s.restartLocked()
	}
}

func (s *silenceTimer) epochArrived(epoch uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch = epoch
	s.shortLimit = firstShortLimit
}

func (s *silenceTimer) coordinatorAnswered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choosing = false
}

// timedReader restarts the timer with every read, so that a large snapshot on a
// slow link is not taken for silence.
type timedReader struct {
	io.Reader
	silence *silenceTimer
}

func (r timedReader) Read(p []byte) (int, error) {
	r.silence.restart()
	return r.Reader.Read(p)
}
