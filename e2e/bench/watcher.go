package main

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

var streams = &http.Client{Transport: &http.Transport{DisableCompression: true}}

// watcher reads a watch stream without decoding it, as etcd's watchers here
// leave their values undecoded.
type watcher struct {
	body  io.Closer
	lines *bufio.Reader
	text  []byte
}

func (s *server) watch(name string) *watcher {
	body := must(streams.Get(s.url + "/v1/rings/" + name + "/watch")).Body //nolint:bodyclose // close does
	return &watcher{body: body, lines: bufio.NewReader(body)}
}

// event returns the next event's text, good until the next call, or nil at the end.
func (w *watcher) event() []byte {
	w.text = w.text[:0]
	for {
		part, err := w.lines.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull { //nolint:errorlint // bufio does not wrap
			return nil
		}
		w.text = append(w.text, part...)
		if bytes.HasSuffix(w.text, []byte("\n\n")) {
			isKeepAlive := w.text[0] == ':'
			if !isKeepAlive {
				return w.text
			}
			w.text = w.text[:0]
		}
	}
}

func (w *watcher) close() { _ = w.body.Close() }

// watcherGroup counts the updates that many watchers have received.
type watcherGroup struct {
	size    int
	pending atomic.Int64
	all     chan struct{}
	closers []func()
	tasks   sync.WaitGroup
}

func newWatcherGroup(size int) *watcherGroup {
	return &watcherGroup{size: size, all: make(chan struct{}, 1), closers: make([]func(), size)}
}

func (c *watcherGroup) received() {
	if c.pending.Add(-1) == 0 {
		c.all <- struct{}{}
	}
}

// timeUntilReceived returns the time from the start of cause until every watcher has received this many updates.
func (c *watcherGroup) timeUntilReceived(updates int, cause func()) time.Duration {
	c.pending.Store(int64(c.size * updates))
	caused := make(chan struct{})
	start := time.Now()
	go func() {
		defer close(caused)
		cause()
	}()
	<-c.all
	took := time.Since(start)
	<-caused
	return took
}

func (c *watcherGroup) close() {
	each(c.size, 16, func(i int) { c.closers[i]() })
	c.tasks.Wait()
}

// connectWatchers connects watchers, and returns once each has its snapshot.
func (s *server) connectWatchers(name string, size int) *watcherGroup {
	c := newWatcherGroup(size)
	each(size, 256, func(i int) {
		w := s.watch(name)
		w.event()
		w.text = nil // the snapshot's buffer is large
		c.closers[i] = w.close
		c.tasks.Go(func() {
			for w.event() != nil {
				c.received()
			}
		})
	})
	return c
}
