package api

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/traffic"
)

// The size of a body is not enough of a limit. A value can be sent in two bytes,
// and takes hundreds to decode and to describe in an error.
const (
	maxDepth = 16
	// The fullest load report is the largest real request.
	maxValues = 3*traffic.MaxLoadPartitions + 20_000
)

var (
	errTooDeep       = refusal.Invalid.Errorf("the body is nested more than %d deep, which no request is", maxDepth)
	errTooManyValues = problem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d JSON values: split the request", maxValues))
)

// shape is what can be told of JSON without decoding it.
type shape struct {
	// values counts the items of all lists and the members of all objects.
	values      int
	longestList int
	hasNull     bool
}

// measure refuses JSON that would cost too much to decode. It stops at a syntax
// error without reporting it: the decoder does that, before it builds any value.
func measure(data []byte) (shape, error) {
	// It must accept all that the decoder accepts, or the rest would go unmeasured.
	tokens := jsontext.NewDecoder(bytes.NewBuffer(withoutBOM(data)), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var measured shape
	for {
		depth := tokens.StackDepth()
		if depth > maxDepth {
			return measured, errTooDeep
		}
		parent, tokensBefore := tokens.StackIndex(depth)
		token, err := tokens.ReadToken()
		if err != nil {
			return measured, nil //nolint:nilerr // the decoder names it
		}
		if token.Kind() == 'n' {
			measured.hasNull = true
		}
		isEnd := token.Kind() == ']' || token.Kind() == '}'
		switch {
		case isEnd:
		case parent == '[':
			measured.values++
			measured.longestList = max(measured.longestList, int(tokensBefore)+1)
		case parent == '{' && tokensBefore%2 == 1: // names and values alternate
			measured.values++
		}
		if measured.values > maxValues {
			return measured, errTooManyValues
		}
		if tokens.StackDepth() == 0 {
			return measured, nil // the decoder refuses whatever follows the first value
		}
	}
}

// withoutBOM skips the byte order mark that editors put in files.
func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }
