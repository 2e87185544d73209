package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator/workqueue"
)

const (
	// A body within both of these is so cheap that it waits in no queue.
	freeBytes  = 16 << 10
	freeValues = 256
	// Decoding a body that is over either of these is large work.
	smallBytes  = 1 << 20
	smallValues = 50_000

	// copiesOfBody counts the body as it came, as huma copies it, and decoded.
	copiesOfBody = 3
)

var (
	errTooLarge        = problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d MiB: split the request", wire.MaxBody>>20))
	errTooLargeForCall = problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over this call's limit of %d KiB: /openapi.json describes what it takes", freeBytes>>10))
)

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

// takeBody reads a request's body, if it has one, and leaves it in memory for the
// handler. Reaching its end makes net/http lift the read deadline, so a reply can
// wait for longer. If decoding the body is costly, takeBody returns with a turn for
// that, which endDecoding ends.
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
	measured, err := measure(data)
	if err != nil {
		return err
	}
	b := &body{data: data, shape: measured}
	b.Reset(data)
	r.Body = b
	delete(r.Header, "Content-Type") // any body is JSON: curl -d calls it a form unless told otherwise

	isFree := len(data) <= freeBytes && b.values <= freeValues
	if isFree || !to.takesBody() {
		return nil
	}
	x.turn, err = x.limiter.Enter(x.ctx, workqueue.Job{Large: len(data) > smallBytes || b.values > smallValues})
	return err
}

// receive reads a body. It waits for room before it reads more than freeBytes.
func (x *exchange) receive(r *http.Request, to route, timeout time.Duration) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(r.Body, freeBytes+1))
	if err != nil {
		return nil, receiveProblem(err, timeout)
	}
	if len(start) <= freeBytes {
		return start, nil
	}
	if to.isLeaseCall() || !to.takesBody() {
		return nil, errTooLargeForCall
	}

	mostBytes := r.ContentLength
	if mostBytes < 0 { // it is chunked
		mostBytes = wire.MaxBody
	}
	reserved, err := x.limiter.ReserveBody(x.ctx, copiesOfBody*mostBytes)
	if err != nil {
		// A client that is still sending may miss a reply that comes before the body's end.
		_, _ = io.CopyN(io.Discard, r.Body, wire.MaxBody)
		return nil, err
	}
	// With MinRead to spare, ReadFrom finds the end without growing the buffer.
	whole := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	whole.Write(start)
	readRest := func() error {
		_, err := whole.ReadFrom(io.LimitReader(r.Body, wire.MaxBody+1-int64(len(start))))
		return err
	}
	interrupt := func() { _ = x.control.SetReadDeadline(time.Now()) }
	err = x.request.Receive(readRest, interrupt)
	reserved.Keep(copiesOfBody * int64(whole.Len()))
	if whole.Len() > wire.MaxBody {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, receiveProblem(err, timeout)
	}
	return whole.Bytes(), nil
}

func receiveProblem(err error, timeout time.Duration) error {
	switch {
	case errors.Is(err, workqueue.ErrDropped):
		return problem(http.StatusRequestTimeout, "the body arrived so slowly that it kept other requests waiting: send it faster, or split the request")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return problem(http.StatusRequestTimeout, fmt.Sprintf("the body did not arrive within %s: send it faster, or split the request", timeout))
	}
	return problem(http.StatusBadRequest, "the body did not arrive whole: "+err.Error())
}
