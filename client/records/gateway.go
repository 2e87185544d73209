package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ringward/ringward/client/node"
)

// gatewayTimeout is how long a request to the gateway may take.
const gatewayTimeout = 10 * time.Second

var errNoSuchKey = errors.New("no such key")

func checkGateway(prefix string) error {
	isDirectory := strings.HasPrefix(prefix, "/") && strings.HasSuffix(prefix, "/")
	hidesPeers := prefix == "/" || strings.HasPrefix(prefix, node.PeersPath)
	if prefix != "" && (!isDirectory || hidesPeers) {
		return fmt.Errorf("the gateway's path is %q: it must start and end with a slash, as /kv/ does, and lie apart from %s", prefix, node.PeersPath)
	}
	return nil
}

// withGateway uses no ServeMux, which would redirect a key such as "a//b" to "a/b".
func withGateway(next http.Handler, prefix string, c *Client) http.Handler {
	if prefix == "" {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key, ok := strings.CutPrefix(r.URL.Path, prefix); ok {
			c.serve(w, r, key)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// serve answers callers that know nothing of the ring, such as curl.
// Any node takes any key, and asks the key's owners as a client would.
func (c *Client) serve(w http.ResponseWriter, r *http.Request, key string) {
	ctx, cancel := context.WithTimeout(r.Context(), gatewayTimeout)
	defer cancel()

	var value []byte
	var err error
	switch r.Method {
	case http.MethodGet:
		value, err = c.getExisting(ctx, key)
	case http.MethodPut:
		err = c.putFrom(ctx, key, r.Body)
	case http.MethodDelete:
		err = c.Delete(ctx, key)
	default:
		w.Header().Set("Allow", "GET, PUT, DELETE")
		http.Error(w, "use GET, PUT or DELETE", http.StatusMethodNotAllowed)
		return
	}

	switch {
	case errors.Is(err, errNoSuchKey):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, ErrTooLong):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(value)
	}
}

func (c *Client) getExisting(ctx context.Context, key string) ([]byte, error) {
	value, found, err := c.Get(ctx, key)
	if err == nil && !found {
		return nil, errNoSuchKey
	}
	return value, err
}

func (c *Client) putFrom(ctx context.Context, key string, body io.Reader) error {
	// One byte past the limit is enough for Put to refuse the value.
	value, err := io.ReadAll(io.LimitReader(body, MaxValue+1))
	if err != nil {
		return err
	}
	return c.Put(ctx, key, value)
}
