package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
)

// A body up to the free size waits for nothing. Decoding one above the small size is large work.
const (
	freeBytes, freeValues   = 16 << 10, 256
	smallBytes, smallValues = 1 << 20, 50_000
	// copiesOfBody counts the body as it came, as huma copies it, and decoded.
	copiesOfBody = 3
)

var errNoLargeBody = problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over this call's limit of %d KiB: /openapi.json describes what it takes", freeBytes>>10))

var errTooLarge = problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d MiB: split the request", wire.MaxBody>>20))

// body is a request's body once it has arrived whole and within the limits.
type body struct {
	bytes.Reader
	data []byte
	shape
}

// Close frees the bytes once huma has read them, since a reply may wait for minutes.
func (b *body) Close() error {
	b.data = nil
	b.Reset(nil)
	return nil
}

// bodyOf returns what takeBody read.
func bodyOf(r *http.Request) *body {
	if b, ok := r.Body.(*body); ok {
		return b
	}
	return new(body)
}

// readBody returns the body of a raw route that needs one.
func readBody(c *gin.Context) ([]byte, error) {
	data := bodyOf(c.Request).data
	if len(data) == 0 {
		return nil, refusal.Invalid.Errorf("this call needs a JSON body: /openapi.json describes it")
	}
	return data, nil
}

// takeBody reads a request's body, if it has one, and leaves it in memory for
// the handler. Reaching its end lifts the read deadline, so a reply can wait longer.
// If decoding the body is costly, it returns with a turn for that: see decoded.
func (x *exchange) takeBody(r *http.Request, to route, timeout time.Duration) error {
	if r.ContentLength == 0 {
		return nil
	}
	if r.ContentLength > wire.MaxBody {
		return errTooLarge
	}
	data, err := x.receive(r, to, timeout)
	if err != nil {
		return err
	}
	b := &body{data: data}
	if b.shape, err = measure(data); err != nil {
		return err
	}
	b.Reset(data)
	r.Body = b
	delete(r.Header, "Content-Type") // any body is JSON: curl -d calls it a form unless told otherwise
	costly := len(data) > freeBytes || b.values > freeValues
	if costly && to.takesBody() {
		x.turn, err = x.limiter.Enter(x.ctx, workqueue.Job{Large: len(data) > smallBytes || b.values > smallValues})
	}
	return err
}

// receive reads a body. It waits for room before it reads more than freeBytes.
func (x *exchange) receive(r *http.Request, to route, timeout time.Duration) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r.Body, freeBytes+1))
	if err != nil || len(data) <= freeBytes {
		return data, receiveProblem(err, timeout)
	}
	if to.keepsLease() || !to.takesBody() {
		return nil, errNoLargeBody
	}
	size := r.ContentLength
	if size < 0 {
		size = wire.MaxBody
	}
	reserved, err := x.limiter.ReserveBody(x.ctx, copiesOfBody*size)
	if err != nil {
		// A client that is still sending may miss a reply that comes before the body's end.
		_, _ = io.CopyN(io.Discard, r.Body, wire.MaxBody)
		return nil, err
	}
	whole := bytes.NewBuffer(append(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead), data...))
	err = x.request.Receive(func() error {
		_, err := whole.ReadFrom(io.LimitReader(r.Body, wire.MaxBody+1-int64(len(data))))
		return err
	}, func() { _ = x.control.SetReadDeadline(time.Now()) })
	reserved.Keep(copiesOfBody * int64(whole.Len()))
	if whole.Len() > wire.MaxBody {
		return nil, errTooLarge
	}
	return whole.Bytes(), receiveProblem(err, timeout)
}

func receiveProblem(err error, timeout time.Duration) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, workqueue.ErrDropped):
		return problem(http.StatusRequestTimeout, "the body arrived so slowly that it kept other requests waiting: send it faster, or split the request")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return problem(http.StatusRequestTimeout, fmt.Sprintf("the body did not arrive within %s: send it faster, or split the request", timeout))
	}
	return problem(http.StatusBadRequest, "the body did not arrive whole: "+err.Error())
}
