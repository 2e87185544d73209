// Package kv is a replicated key-value store on client/node that keeps its data
// in bbolt. It stores and merges records; when to copy, whom to ask and what to
// redo is all Ringward's. It runs on a shared ring, and with one owner a key on
// an exclusive one. It checks no credentials.
package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// Node is one running member of the store.
type Node struct {
	*node.Node
	// Addr is where callers reach it.
	Addr string

	store  *store
	client *Client
	server *http.Server
}

// Start starts a node that listens on an address, such as "127.0.0.1:0", and
// keeps all it has in config.Dir. It supplies the config's Store, and its Addr
// if that is empty. Call Ready to wait until the node has joined.
func Start(ctx context.Context, listen string, config node.Config) (_ *Node, err error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, err
	}
	n := &Node{Addr: cmp.Or(config.Addr, listener.Addr().String())}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close(), listener.Close())
		}
	}()
	// A node that had lost its data and kept its identity would pass for a full replica.
	data, identity := filepath.Join(config.Dir, "kv.db"), filepath.Join(config.Dir, "node")
	if missing(data) && !missing(identity) {
		return nil, fmt.Errorf("%s is gone: put it back, or delete %s to have the node rebuilt", data, identity)
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("the node needs a directory: %w", err)
	}
	if n.store, err = openStore(data); err != nil {
		return nil, err
	}
	config.Addr, config.Dir, config.Store = n.Addr, identity, n.store
	if n.Node, err = node.Start(ctx, config); err != nil {
		return nil, err
	}
	if n.client, err = NewClient(n.Client()); err != nil {
		return nil, err
	}
	n.server = &http.Server{Handler: n.routes(), ReadHeaderTimeout: 10 * time.Second}
	go n.server.Serve(listener) //nolint:errcheck // it ends with Close
	return n, nil
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Close stops the node. It stays a member unless Leave was called first.
func (n *Node) Close() (err error) {
	if n.Node != nil {
		err = n.Node.Close()
	}
	if n.server != nil {
		// Answers that are on their way still get out.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = n.server.Shutdown(ctx)
		err = errors.Join(err, n.server.Close(), n.client.Close())
	}
	if n.store != nil {
		err = errors.Join(err, n.store.db.Close())
	}
	return err
}

func (n *Node) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /replica", n.Guard(http.HandlerFunc(n.read)))
	mux.Handle("PUT /replica", n.Guard(http.HandlerFunc(n.write)))
	mux.Handle(node.PeersPath, n.Peers())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Not through the mux, which would tidy a key such as "a//b".
		if key, ok := strings.CutPrefix(r.URL.Path, "/kv/"); ok {
			n.client.serve(w, r, key)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func (n *Node) read(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	have, err := n.store.get(request.Hash, request.Key)
	if err != nil {
		guard.WriteError(w, err)
		return
	}
	_ = json.NewEncoder(w).Encode(have)
}

func (n *Node) write(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	var next record
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRecord)).Decode(&next); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	next.Hash, next.Key = request.Hash, []byte(request.Key)
	if n.Client().Ring().Settings().Handoff == ring.Exclusive {
		next.Stamp = request.Stamp()
	}
	encoded, _ := json.Marshal(next)
	if err := request.Commit(r.Context(), encoded); err != nil {
		guard.WriteError(w, err)
	}
}
