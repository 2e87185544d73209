package api

import (
	"bufio"
	"encoding/json"
	"io"
	"reflect"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var (
	// replyOptions give the bytes that encoding/json would.
	replyOptions = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
	replyWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, replyPiece) }}
)

// marshal writes a reply piece by piece. encoding/json would first build all of
// it, which for a million ranges is hundreds of megabytes for each reader.
func marshal(w io.Writer, reply any) error {
	pieces := replyWriters.Get().(*bufio.Writer)
	defer replyWriters.Put(pieces)
	defer pieces.Reset(nil)
	pieces.Reset(w)
	var err error
	if ready, ok := reply.(alreadyEncoded); ok {
		_, err = pieces.Write(ready.bytes())
	} else {
		err = jsonv2.MarshalWrite(pieces, reply, replyOptions)
	}
	_ = pieces.WriteByte('\n') // Flush repeats any error
	if pieces.Flush() != nil {
		return nil // a reader that has gone is nobody's error
	}
	return err
}

// alreadyEncoded is an encoded[T] of any T.
type alreadyEncoded interface{ bytes() []byte }

// encoded is the JSON of a T, for a reply that cannot be encoded in pieces. It
// is made once, and shared by equal requests.
type encoded[T any] struct{ data []byte }

// encode takes only values that JSON can hold.
func encode[T any](value T) encoded[T] {
	data, _ := json.Marshal(value)
	return encoded[T]{data}
}

func (e encoded[T]) bytes() []byte { return e.data }

// Schema documents it as a T.
func (encoded[T]) Schema(r huma.Registry) *huma.Schema {
	return r.Schema(reflect.TypeFor[T](), allowRef, "")
}
