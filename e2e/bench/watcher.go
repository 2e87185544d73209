package main

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// streams asks for no encoding by itself, and inflates nothing.
var streams = &http.Client{Transport: &http.Transport{DisableCompression: true}}

// encoding is that of a watch stream.
type encoding string

const (
	plain   encoding = ""
	gzipped encoding = "gzip"
)

func (e encoding) String() string { return cmp.Or(string(e), "plain") }

// openWatch returns a stream's bytes as they arrive. It panics if they have another encoding.
func (s *server) openWatch(name string, e encoding) io.ReadCloser {
	request := must(http.NewRequest(http.MethodGet, s.url+"/v1/rings/"+name+"/watch", nil))
	request.Header.Set("Accept-Encoding", cmp.Or(string(e), "identity"))
	reply := must(streams.Do(request)) //nolint:bodyclose // the caller does
	if got := encoding(reply.Header.Get("Content-Encoding")); reply.StatusCode != http.StatusOK || got != e {
		panic(fmt.Sprintf("asked for a %s stream, and got %s with a %s one", e, reply.Status, got))
	}
	return reply.Body
}

// watcher reads a watch stream without decoding it, as etcd's watchers here
// leave their values undecoded.
type watcher struct {
	body  io.Closer
	lines *bufio.Reader
	text  []byte
}

func newWatcher(body io.ReadCloser) *watcher {
	return &watcher{body: body, lines: bufio.NewReader(body)}
}

func (s *server) watch(name string) *watcher { return s.watchIn(plain, name) }

// watchIn inflates the stream if it is compressed.
func (s *server) watchIn(e encoding, name string) *watcher {
	body := s.openWatch(name, e)
	if e == gzipped {
		return &watcher{body: body, lines: bufio.NewReader(must(gzip.NewReader(body)))}
	}
	return newWatcher(body)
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

// skipEvent reads up to the next empty line, and keeps nothing.
func (w *watcher) skipEvent() {
	for atLineStart := true; ; {
		part, err := w.lines.ReadSlice('\n')
		if atLineStart && len(part) == 1 {
			return
		}
		atLineStart = err == nil
		if !errors.Is(err, bufio.ErrBufferFull) {
			check(err)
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

const connectingAtOnce = 256

// connectWatchers spreads watchers evenly over the members, and returns once each has its snapshot.
func (c cluster) connectWatchers(name string, size int, e encoding) *watcherGroup {
	group := newWatcherGroup(size)
	each(size, connectingAtOnce, func(i int) {
		w := c.at(i).watchIn(e, name)
		w.skipEvent()
		group.closers[i] = w.close
		group.tasks.Go(func() {
			for w.event() != nil {
				group.received()
			}
		})
	})
	return group
}
