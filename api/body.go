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
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/traffic"
)

// Decoding and faulting a value costs hundreds of times the two bytes that it can
// be sent in, so the size of a body is not enough of a limit.
const (
	maxDepth  = 16
	maxValues = 3*traffic.MaxLoadPartitions + 20_000 // the fullest load report is the largest real request
)

var errTooLarge = problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d MiB: split the request", wire.MaxBody>>20))

// body is a request's body once it has arrived whole and within the limits.
type body struct {
	bytes.Reader
	data []byte
	shape
}

func (*body) Close() error { return nil }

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
func takeBody(r *http.Request, timeout time.Duration) error {
	if r.ContentLength == 0 {
		return nil
	}
	if r.ContentLength > wire.MaxBody {
		return errTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, wire.MaxBody+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return problem(http.StatusRequestTimeout, fmt.Sprintf("the body did not arrive within %s: send it faster, or split the request", timeout))
	case err != nil:
		return problem(http.StatusBadRequest, "the body did not arrive whole: "+err.Error())
	case len(data) > wire.MaxBody:
		return errTooLarge
	}
	b := &body{data: data}
	if b.shape, err = measure(data); err != nil {
		return err
	}
	b.Reset(data)
	r.Body = b
	delete(r.Header, "Content-Type") // any body is JSON: curl -d calls it a form unless told otherwise
	return nil
}

// shape is what can be told of JSON without decoding it.
type shape struct{ longestList int }

// measure refuses JSON that would cost too much to decode. What it says of
// anything else does not matter, since the decoder refuses that.
func measure(data []byte) (s shape, err error) {
	var commas [maxDepth + 1]int
	depth, values := 0, 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '[', '{':
			if depth++; depth > maxDepth {
				return s, refusal.Invalid.Errorf("the body is nested more than %d deep, which no request is", maxDepth)
			}
			commas[depth] = 0
			values++
		case ']', '}':
			depth = max(depth-1, 0)
		case ',':
			commas[depth]++
			s.longestList = max(s.longestList, commas[depth]+1)
			values++
		}
	}
	if values > maxValues {
		return s, problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d JSON values: split the request", maxValues))
	}
	return s, nil
}
