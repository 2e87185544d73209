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
	for w.text = w.text[:0]; ; {
		part, err := w.lines.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull { //nolint:errorlint // bufio does not wrap
			return nil
		}
		if w.text = append(w.text, part...); bytes.HasSuffix(w.text, []byte("\n\n")) {
			if w.text[0] != ':' {
				return w.text
			}
			w.text = w.text[:0]
		}
	}
}

func (w *watcher) close() { _ = w.body.Close() }

// crowd counts the updates that many watchers have received.
type crowd struct {
	size    int
	pending atomic.Int64
	all     chan struct{}
	closers []func()
	tasks   sync.WaitGroup
}

func newCrowd(size int) *crowd {
	return &crowd{size: size, all: make(chan struct{}, 1), closers: make([]func(), size)}
}

func (c *crowd) received() {
	if c.pending.Add(-1) == 0 {
		c.all <- struct{}{}
	}
}

// after returns the time from the start of cause until every watcher has received this many updates.
func (c *crowd) after(updates int, cause func()) time.Duration {
	c.pending.Store(int64(c.size * updates))
	start, caused := time.Now(), make(chan struct{})
	go func() {
		defer close(caused)
		cause()
	}()
	<-c.all
	took := time.Since(start)
	<-caused
	return took
}

func (c *crowd) disperse() {
	each(c.size, 16, func(i int) { c.closers[i]() })
	c.tasks.Wait()
}

// gather connects watchers, and returns once each has its snapshot.
func (s *server) gather(name string, size int) *crowd {
	c := newCrowd(size)
	each(size, 256, func(i int) {
		w := s.watch(name)
		w.event()
		w.text, c.closers[i] = nil, w.close
		c.tasks.Go(func() {
			for w.event() != nil {
				c.received()
			}
		})
	})
	return c
}
