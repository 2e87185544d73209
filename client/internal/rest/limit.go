package rest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

// MaxReply is the most bytes that a reply may have, a watch and a backup aside.
// It is above the snapshot of the largest ring that the limits allow.
const MaxReply = 512 << 20

// readAtMost hands a body to read, which fails once it has taken limit bytes.
func readAtMost(body io.ReadCloser, limit int64, read func(io.Reader) error) error {
	err := read(http.MaxBytesReader(nil, body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return fmt.Errorf("it is over the limit of %d MiB", limit>>20)
	}
	if err == nil {
		_, _ = io.CopyN(io.Discard, body, 64<<10) // reaching the end lets the connection be used again
	}
	return err
}
