// Package kv is a replicated key-value store that is built on client/records and
// keeps its data in bbolt. It runs on a shared ring or on an exclusive one, also
// beside nodes of its first release. It checks no credentials.
package kv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
)

// A key and a value are any bytes, or none, up to these lengths.
const (
	MaxKey   = records.MaxKey
	MaxValue = records.MaxValue
)

// ErrTooLong is wrapped by the error for a key or value past its limit.
var ErrTooLong = records.ErrTooLong

// Client reads and writes the store.
type Client = records.Client

// NewClient returns a client of the store on the ring that c follows.
func NewClient(c *client.Client) (*Client, error) {
	return records.NewClient(c, records.ClientConfig{Earlier: firstRelease})
}

// Node is one running member of the store.
type Node struct {
	*records.Node
	storage storage
}

// Start starts a node that listens on an address, such as "127.0.0.1:0", and
// keeps all it has in config.Dir. It supplies the config's Store, and its Addr
// if that is empty. Call Ready to wait until the node has joined.
func Start(ctx context.Context, listen string, config node.Config) (*Node, error) {
	s, err := openDirectory(config.Dir)
	if err != nil {
		return nil, err
	}
	n, err := records.Start(ctx, s.config(listen, config))
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return &Node{Node: n, storage: s}, nil
}

// Close stops the node. It stays a member unless Leave was called first.
func (n *Node) Close() error {
	if err := n.Node.Close(); err != nil {
		return err // a transaction may hang, and closing the file would wait for it
	}
	return n.storage.db.Close()
}

// Run is records.Run for a node as Start makes it. Without withFirstRelease the node
// works with no node or caller of that release, and so can purge deletes on a shared ring.
func Run(ctx context.Context, listen string, config node.Config, withFirstRelease bool) error {
	s, err := openDirectory(config.Dir)
	if err != nil {
		return err
	}
	settings := s.config(listen, config)
	if !withFirstRelease {
		settings.Earlier, settings.Wrap = nil, nil
	}
	if err := records.Run(ctx, settings); err != nil {
		return err
	}
	return s.db.Close()
}

// What a node's directory holds.
const (
	dataName     = "kv.db"
	identityName = "node"
)

func (s storage) config(listen string, config node.Config) records.Config {
	config.Dir = filepath.Join(config.Dir, identityName)
	return records.Config{Node: config, Storage: s, Listen: listen, Gateway: "/kv/", Earlier: firstRelease, Wrap: s.serveFirstRelease}
}

func openDirectory(dir string) (storage, error) {
	dataFile, identityDir := filepath.Join(dir, dataName), filepath.Join(dir, identityName)
	if err := node.CheckDataFile(identityDir, dataFile); err != nil {
		return storage{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return storage{}, fmt.Errorf("the node needs a directory: %w", err)
	}
	return openStorage(dataFile)
}
