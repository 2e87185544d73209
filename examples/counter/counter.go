package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// Limits, in bytes.
const (
	maxKey    = 4 << 10
	maxAnswer = 4 << 10
)

// counter is one node of the service.
type counter struct {
	id   string
	node *node.Node

	mu     sync.Mutex
	counts map[string]keyCount
	// partitions is how many the node owns.
	partitions int
}

// keyCount keeps the key's hash, by which release finds the keys of a range.
type keyCount struct {
	hash  uint64
	count uint64
}

// number is the answer to a request.
type number struct {
	Fence guard.Fence `json:"fence"`
	Count uint64      `json:"count"`
	Node  string      `json:"node"`
	Time  time.Time   `json:"time"`
}

// acquire is where a real service would load its state, or start its consumers.
func (c *counter) acquire(_ context.Context, owned []node.Ownership) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.partitions == 0 {
		slog.Info("acquired a first partition", "node", c.id)
	}
	c.partitions += len(owned)
	return nil
}

// release forgets the keys that the node has stopped owning.
func (c *counter) release(lost []node.Ownership) {
	spans := spansOf(lost)
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.counts, func(_ string, k keyCount) bool { return spans.Contains(k.hash) })
	c.partitions -= len(lost)
	if c.partitions == 0 {
		slog.Info("released the last partition", "node", c.id)
	}
}

func spansOf(ownerships []node.Ownership) ring.Spans {
	var spans ring.Spans
	for _, ownership := range ownerships {
		spans = append(spans, ownership.Span)
	}
	return spans.Union(nil) // sorted and merged, as Contains needs them
}

func (c *counter) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /count", c.node.Guard(http.HandlerFunc(c.count)))
	mux.HandleFunc("POST /next/{key...}", c.next)
	mux.HandleFunc("GET /ready", c.ready)
	return mux
}

// ready is for a readiness probe. It answers once the node has joined.
func (c *counter) ready(w http.ResponseWriter, r *http.Request) {
	if err := c.node.Ready(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// count gives out a key's next number. The guard lets it run only on the key's owner.
func (c *counter) count(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)

	c.mu.Lock()
	answer := number{
		Fence: request.Ownership().Fence,
		Count: c.counts[request.Key].count + 1,
		Node:  c.id,
		Time:  time.Now(),
	}
	c.counts[request.Key] = keyCount{hash: request.Hash, count: answer.Count}
	c.mu.Unlock()

	_ = json.NewEncoder(w).Encode(answer)
}

// next takes any key, and asks its owner as a client would.
func (c *counter) next(w http.ResponseWriter, r *http.Request) {
	key := r.PathValue("key")
	if len(key) > maxKey {
		http.Error(w, fmt.Sprintf("the key is too long: it may have %d bytes", maxKey), http.StatusBadRequest)
		return
	}
	answer, err := c.askOwner(r.Context(), key)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(answer)
}

func (c *counter) askOwner(ctx context.Context, key string) ([]byte, error) {
	var answer []byte
	err := call.Owner(ctx, c.node.Client(), key, guard.Write, func(ctx context.Context, ticket guard.Ticket) error {
		request, err := ticket.NewRequest(ctx, http.MethodPost, "/count", nil)
		if err != nil {
			return err
		}
		reply, err := ticket.Do(nil, request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		answer, err = io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxAnswer))
		return err
	})
	return answer, err
}
