package plainstore

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// maxRecord is the most bytes that a record may take in a request.
const maxRecord = 1 << 20

type member struct {
	*node.Node
	store *store
}

// Start starts a node that serves on a listener until it is closed. Since its data is
// in memory, config must be Stateless, or have an empty Dir.
func Start(ctx context.Context, listener net.Listener, config node.Config) (_ *node.Node, err error) {
	n := member{store: newStore()}
	config.Addr = listener.Addr().String()
	config.Store = n.store
	n.Node, err = node.Start(ctx, config)
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /replica", n.Guard(http.HandlerFunc(n.read)))
	mux.Handle("PUT /replica", n.Guard(http.HandlerFunc(n.write)))
	mux.Handle(node.PeersPath, n.Peers())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go n.Serve(context.Background(), server, listener) //nolint:errcheck // it ends with Close
	return n.Node, nil
}

func (n member) read(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	have := n.store.get(request.Key)
	_, _ = w.Write(have.encode())
}

func (n member) write(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	var next record
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRecord)).Decode(&next); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	next.Hash = request.Hash
	next.Key = []byte(request.Key)
	if n.Client().Ring().Settings().Handoff == ring.Exclusive {
		next.Stamp = request.Stamp()
	}
	encoded := next.encode()
	if err := request.Commit(r.Context(), encoded); err != nil {
		guard.WriteError(w, err)
	}
}
