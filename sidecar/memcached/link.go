package memcached

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// smallWrite fits in a socket's buffers, so it ends whether or not replies are read.
	smallWrite = 16 << 10
	// bytesPerTimeout is how much a server must take or give to earn another Timeout.
	bytesPerTimeout = 1 << 20
	// largestIdleBuffer is the largest buffer that is kept for the next use.
	largestIdleBuffer = 256 << 10
)

// call is some commands for one server, each of which has one reply.
type call struct {
	commands []byte
	count    int

	err     error
	replies []byte
	ends    []int // of each reply
	// recordReply is the server's record, as it was when the commands had run or later.
	recordReply []byte

	done *sync.WaitGroup
}

// addf adds a command, and returns the number of its reply.
func (c *call) addf(format string, args ...any) int {
	c.commands = fmt.Appendf(c.commands, format, args...)
	c.count++
	return c.count - 1
}

func (c *call) reply(number int) []byte {
	if number == 0 {
		return c.replies[:c.ends[0]]
	}
	return c.replies[c.ends[number-1]:c.ends[number]]
}

func (c *call) reset() {
	*c = call{commands: emptied(c.commands), replies: emptied(c.replies), ends: c.ends[:0], recordReply: c.recordReply[:0]}
}

func emptied(buffer []byte) []byte {
	if cap(buffer) > largestIdleBuffer {
		return nil
	}
	return buffer[:0]
}

// link is one connection to a server, which all clients share. It sends the calls that
// are waiting in one write, and reads their replies while the next ones gather.
// After its first failure it fails every call, so a link never outlives its server's process.
type link struct {
	conn    net.Conn
	socket  io.ReadWriter
	timeout time.Duration
	// readRecord is the command that ends each write.
	readRecord string
	// clearedBelow is the highest gain.Below whose leftovers this proxy has cleared.
	clearedBelow atomic.Uint64

	woken   chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	waiting []*call
	err     error

	// These belong to run.
	reader      *bufio.Reader
	out         []byte
	recordReply []byte
}

func (p *Proxy) dialLink(addr string) (*link, error) {
	conn, err := p.dial(addr)
	if err != nil {
		return nil, err
	}
	socket := socketOf(conn)
	l := &link{
		conn: conn, socket: socket, timeout: p.config.Timeout, readRecord: "mg " + p.recordKey() + " c v\r\n",
		woken: make(chan struct{}, 1), reader: bufio.NewReaderSize(socket, 64<<10),
	}
	l.running.Go(func() {
		defer context.AfterFunc(p.life, func() { l.fail(net.ErrClosed) })()
		l.run()
	})
	return l, nil
}

func (l *link) close() {
	l.fail(net.ErrClosed)
	l.running.Wait()
}

func (l *link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *link) hasCleared(g gain) bool { return g.Below <= l.clearedBelow.Load() }

// fail ends the link, and the calls that wait for it.
func (l *link) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return
	}
	l.err = err
	l.conn.Close()
	close(l.woken)
	for _, c := range l.waiting {
		c.err = err
		c.done.Done()
	}
	l.waiting = nil
}

// send starts a call. It belongs to the link until done has been waited for.
func (l *link) send(c *call, done *sync.WaitGroup) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		c.err = l.err
		return
	}
	c.done = done
	done.Add(1)
	l.waiting = append(l.waiting, c)
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *link) do(c *call) error {
	var done sync.WaitGroup
	l.send(c, &done)
	done.Wait()
	return c.err
}

// ask runs one command.
func (l *link) ask(format string, args ...any) ([]byte, error) {
	var c call
	c.addf(format, args...)
	if err := l.do(&c); err != nil {
		return nil, err
	}
	return c.reply(0), nil
}

func (l *link) currentRecord() (rec record, reply []byte, err error) {
	var c call
	if err := l.do(&c); err != nil {
		return record{}, nil, err
	}
	rec, err = decodeRecord(c.recordReply)
	return rec, c.recordReply, err
}

func (l *link) run() {
	var calls []*call
	for range l.woken {
		runtime.Gosched() // lets the other clients that are ready share this write
		l.mu.Lock()
		calls, l.waiting = l.waiting, calls[:0]
		l.mu.Unlock()
		if len(calls) == 0 {
			continue
		}
		err := l.exchange(calls)
		if err != nil {
			l.fail(fmt.Errorf("no answer from %s: %w", l.conn.RemoteAddr(), err))
			err = l.failure()
		}
		for _, c := range calls {
			c.err = err
			c.recordReply = append(c.recordReply[:0], l.recordReply...)
			c.done.Done()
		}
		clear(calls)
	}
}

func (l *link) exchange(calls []*call) error {
	out := emptied(l.out)
	for _, c := range calls {
		out = append(out, c.commands...)
	}
	out = append(out, l.readRecord...)
	l.out = out
	timeout := l.timeout * time.Duration(1+len(l.out)/bytesPerTimeout)
	_ = l.conn.SetDeadline(time.Now().Add(timeout)) // if it fails, so does the write
	if len(l.out) <= smallWrite {
		if _, err := l.socket.Write(l.out); err != nil {
			return err
		}
		return l.readReplies(calls, timeout)
	}
	written := make(chan error, 1)
	go func() {
		_, err := l.socket.Write(l.out)
		written <- err
	}()
	err := l.readReplies(calls, timeout)
	if err != nil {
		l.conn.Close() // ends the write
		<-written
		return err
	}
	return <-written
}

func (l *link) readReplies(calls []*call, timeout time.Duration) (err error) {
	received := 0
	for _, c := range calls {
		for range c.count {
			start := len(c.replies)
			c.replies, err = appendReply(c.replies, l.reader)
			if err != nil {
				return err
			}
			c.ends = append(c.ends, len(c.replies))
			received += len(c.replies) - start
			if received > bytesPerTimeout {
				received = 0
				_ = l.conn.SetDeadline(time.Now().Add(timeout))
			}
		}
	}
	l.recordReply, err = appendReply(l.recordReply[:0], l.reader)
	return err
}
