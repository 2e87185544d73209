package httpproxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// lingerTimeout is how long the rest of an unwanted body is read. Closing a connection
// with unread data resets it, and the client may then lose the reply.
const lingerTimeout = 500 * time.Millisecond

// requestBody passes a client's body on as it arrives, within the limits of size and
// time. The backend's connection reads it in a goroutine of its own, which may
// outlast the handler.
type requestBody struct {
	from       io.Reader
	controller *http.ResponseController
	timeout    time.Duration

	// complete says that all of the body has been read.
	complete atomic.Bool
	// failure is the client's fault that ended the body early.
	failure atomic.Pointer[refusal]

	mu        sync.Mutex
	abandoned bool
	reading   sync.WaitGroup
}

func (p *Proxy) newRequestBody(r *http.Request, controller *http.ResponseController) *requestBody {
	// With no ResponseWriter, since that is not for use by another goroutine.
	limited := http.MaxBytesReader(nil, r.Body, p.config.MaxBody)
	return &requestBody{from: limited, controller: controller, timeout: p.config.ClientTimeout}
}

func (b *requestBody) Read(buffer []byte) (int, error) {
	// Past the body's end, net/http watches the connection, and a deadline would cancel the request.
	if b.complete.Load() {
		return 0, io.EOF
	}
	if err := b.beginRead(); err != nil {
		return 0, err
	}
	defer b.reading.Done()
	n, err := b.from.Read(buffer)
	switch {
	case errors.Is(err, io.EOF):
		b.complete.Store(true)
	case err != nil:
		b.failure.CompareAndSwap(nil, b.refusalFor(err))
	}
	return n, err
}

func (b *requestBody) beginRead() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.abandoned {
		return http.ErrBodyReadAfterClose
	}
	if err := b.controller.SetReadDeadline(time.Now().Add(b.timeout)); err != nil {
		return err
	}
	b.reading.Add(1)
	return nil
}

func (b *requestBody) refusalFor(err error) *refusal {
	if limit, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge(limit.Limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return &refusal{http.StatusRequestTimeout, fmt.Sprintf("the request's body paused for more than %s", b.timeout)}
	}
	return &refusal{http.StatusBadRequest, "the request's body is malformed or cut short"}
}

func bodyTooLarge(limit int64) *refusal {
	return &refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is over the limit of %d bytes", limit)}
}

// Close does nothing, so that the body can still go to another backend when one
// refuses the connection. net/http closes the real body.
func (b *requestBody) Close() error { return nil }

// abandon ends the reading when the handler returns. If a read were left under way,
// net/http would remove the deadline, and then wait without limit for the rest.
func (b *requestBody) abandon() {
	if b.complete.Load() {
		return
	}
	b.mu.Lock()
	b.abandoned = true
	b.mu.Unlock()
	// These fail only on a connection that is closed, where no read waits.
	_ = b.controller.SetReadDeadline(time.Now())
	b.reading.Wait()
	_ = b.controller.SetReadDeadline(time.Now().Add(lingerTimeout))
}
