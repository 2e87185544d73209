package kv

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// serve answers /kv/KEY for callers that know nothing of the ring, such as curl.
// Any node takes any key, and asks the key's owners as a client would.
func (c *Client) serve(w http.ResponseWriter, r *http.Request, key string) {
	ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	var value []byte
	var err error
	found := true
	switch r.Method {
	case http.MethodGet:
		value, found, err = c.Get(ctx, key)
	case http.MethodPut:
		var body []byte
		if body, err = io.ReadAll(io.LimitReader(r.Body, MaxValue+1)); err == nil {
			err = c.Put(ctx, key, body)
		}
	case http.MethodDelete:
		err = c.Delete(ctx, key)
	default:
		w.Header().Set("Allow", "GET, PUT, DELETE")
		http.Error(w, "use GET, PUT or DELETE", http.StatusMethodNotAllowed)
		return
	}
	switch {
	case errors.Is(err, ErrTooLong):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case !found:
		http.Error(w, "no such key", http.StatusNotFound)
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(value)
	}
}
