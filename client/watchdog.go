package client

import (
	"io"
	"sync"
	"time"
)

// lag is how long a connection may be silent while a newer epoch is known to exist,
// or while the client has yet to find a coordinator that answers.
const lag = time.Second

// Expect tells the client that an epoch exists, as another call to a coordinator
// has shown. Until it has that epoch, the client leaves a silent coordinator after
// a second instead of Config.Silence. It returns at once.
func (c *Client) Expect(epoch uint64) {
	w := &c.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	was := w.behind()
	if w.expected = max(w.expected, epoch); w.armed && !was && w.behind() {
		w.reset()
	}
}

// watchdog ends a watch whose connection has been silent for too long.
type watchdog struct {
	silence time.Duration

	mu    sync.Mutex
	timer *time.Timer
	armed bool
	// epoch is the one that the client has, and expected the newest known to exist.
	epoch, expected uint64
	// seeking says that no coordinator has answered yet, and that there are several.
	seeking bool
	// patience replaces silence while the client is behind. It doubles each time
	// that it runs out, so that a coordinator that is merely slow gets to answer.
	patience time.Duration
}

func (w *watchdog) behind() bool { return w.seeking || w.epoch < w.expected }

func (w *watchdog) reset() {
	if w.armed = true; w.behind() {
		w.timer.Reset(min(w.patience, w.silence))
	} else {
		w.timer.Reset(w.silence)
	}
}

// guard begins to time a new connection.
func (w *watchdog) guard(end func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(w.silence, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.behind() {
			w.patience = min(2*w.patience, w.silence)
		}
		end()
	})
	w.reset()
}

// rest stops the clock until the next read.
func (w *watchdog) rest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed = false
	w.timer.Stop()
}

func (w *watchdog) reached(epoch uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.epoch, w.patience = epoch, lag
}

func (w *watchdog) found() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seeking = false
}

// watched restarts the clock with every read, so that a large snapshot on a slow
// link is not taken for silence.
type watched struct {
	io.Reader
	by *watchdog
}

func (r watched) Read(p []byte) (int, error) {
	r.by.mu.Lock()
	r.by.reset()
	r.by.mu.Unlock()
	return r.Reader.Read(p)
}
