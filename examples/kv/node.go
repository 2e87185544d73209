// Package kv is a replicated key-value store that is built on client/node and
// keeps its data in bbolt. It only stores and merges records. Ringward decides
// when to copy them, which nodes to ask, and what to try again.
//
// It runs on a shared ring or on an exclusive one. It checks no credentials.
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
func Start(ctx context.Context, listen string, config node.Config) (*Node, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, err
	}
	n := &Node{Addr: cmp.Or(config.Addr, listener.Addr().String())}
	if err := n.open(ctx, config); err != nil {
		return nil, errors.Join(err, n.Close(), listener.Close())
	}
	n.server = &http.Server{Handler: n.routes(), ReadHeaderTimeout: 10 * time.Second}
	go n.server.Serve(listener) //nolint:errcheck // it ends with Close
	return n, nil
}

// open opens the store and starts the Ringward node. If it fails, Close undoes
// what it has done so far.
func (n *Node) open(ctx context.Context, config node.Config) error {
	dataFile := filepath.Join(config.Dir, "kv.db")
	identityDir := filepath.Join(config.Dir, "node")
	// A node that had lost its data and kept its identity would pass for a full replica.
	if isMissing(dataFile) && !isMissing(identityDir) {
		return fmt.Errorf("%s is gone: put it back, or delete %s to have the node rebuilt", dataFile, identityDir)
	}
	err := os.MkdirAll(config.Dir, 0o700)
	if err != nil {
		return fmt.Errorf("the node needs a directory: %w", err)
	}
	n.store, err = openStore(dataFile)
	if err != nil {
		return err
	}

	config.Addr = n.Addr
	config.Dir = identityDir
	config.Store = n.store
	n.Node, err = node.Start(ctx, config)
	if err != nil {
		return err
	}

	n.client, err = NewClient(n.Client())
	return err
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Close stops the node. It stays a member unless Leave was called first.
func (n *Node) Close() error {
	var errs []error
	if n.Node != nil {
		errs = append(errs, n.Node.Close())
	}
	if n.server != nil {
		// Answers that are on their way get a second to go out.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = n.server.Shutdown(ctx)
		errs = append(errs, n.server.Close(), n.client.Close())
	}
	if n.store != nil {
		errs = append(errs, n.store.db.Close())
	}
	return errors.Join(errs...)
}

func (n *Node) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /replica", n.Guard(http.HandlerFunc(n.read)))
	mux.Handle("PUT /replica", n.Guard(http.HandlerFunc(n.write)))
	mux.Handle(node.PeersPath, n.Peers())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// These bypass the mux, which would redirect a key such as "a//b" to "a/b".
		if key, ok := strings.CutPrefix(r.URL.Path, "/kv/"); ok {
			n.client.serve(w, r, key)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// read answers with this node's record of a key.
func (n *Node) read(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	have, err := n.store.get(request.Hash, request.Key)
	if err != nil {
		guard.WriteError(w, err)
		return
	}
	_ = json.NewEncoder(w).Encode(have)
}

// write stores a record on this node. Commit passes it to the store's Import.
func (n *Node) write(w http.ResponseWriter, r *http.Request) {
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
