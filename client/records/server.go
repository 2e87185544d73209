package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/ringward/ringward/client/internal/program"
	"github.com/ringward/ringward/client/node"
)

// Config describes a node of the store. It needs Node, Storage and Listen.
type Config struct {
	// Node is as for node.Start. Its Store is supplied, and so is its Addr if that is empty.
	Node node.Config
	// Storage stays the caller's, to close after the node.
	Storage Storage
	// Listen is the HOST:PORT to serve on.
	Listen string
	// Gateway, if set, is a path such as "/kv/" under which the node takes GET, PUT and
	// DELETE for any key, from callers that know nothing of the ring.
	Gateway string
	// Wrap, if set, goes around all of the node's handlers, to check credentials or to
	// add paths. Node.PeerClient must then have what it needs to pass.
	Wrap func(n *Node, handler http.Handler) http.Handler
	// Earlier is needed only while the fleet has nodes with a protocol of their own.
	Earlier *Earlier
}

// Node is one running member of the store.
type Node struct {
	*node.Node
	// Addr is where callers reach it.
	Addr string
	// Records is a client of the whole store. Close closes it.
	Records *Client

	// stopped is closed once the node has stopped, and err says how that went.
	stopped chan struct{}
	err     error
}

// Start starts a node and serves it; ctx bounds only the start. Call Ready to wait
// until the node has joined.
func Start(ctx context.Context, config Config) (*Node, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, err
	}
	store := Store{Storage: config.Storage, Earlier: config.Earlier}
	config.Node.Store = store
	config.Node.Addr = cmp.Or(config.Node.Addr, listener.Addr().String())
	closeConnections := config.preparePeerClient()
	member, err := node.Start(ctx, config.Node)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	client, err := NewClient(member.Client(), ClientConfig{HTTPClient: config.Node.PeerClient, Earlier: config.Earlier})
	if err != nil {
		return nil, errors.Join(err, member.Close(), listener.Close())
	}

	n := &Node{Node: member, Addr: config.Node.Addr, Records: client, stopped: make(chan struct{})}
	handler := withGateway(store.Handler(member), config.Gateway, client)
	if config.Wrap != nil {
		handler = config.Wrap(n, handler)
	}
	server := newServer(handler)
	go func() {
		defer close(n.stopped)
		defer closeConnections()
		n.err = errors.Join(member.Serve(context.Background(), server, listener), client.Close())
	}()
	return n, nil
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       callerTimeout,
		// Zero would mean ReadTimeout. A write that met the close would be left in doubt.
		IdleTimeout: -1,
	}
}

func (c *Config) check() error {
	switch {
	case c.Storage == nil:
		return errors.New("a node needs a Storage: give it your own, or new(records.Memory)")
	case c.Node.Store != nil:
		return errors.New("package records supplies the node's Store: leave Node.Store unset")
	case c.Listen == "":
		return errors.New("a node needs a HOST:PORT to listen on")
	}
	if _, forgets := c.Storage.(*Memory); forgets && hasFiles(c.Node.Dir) {
		return fmt.Errorf("with the identity in %s and an empty Memory, the node would pass for a full replica: "+
			"give it an empty Dir at each start, to have it rebuilt, or set Stateless in place of Dir", c.Node.Dir)
	}
	return checkGateway(c.Gateway)
}

func hasFiles(dir string) bool {
	files, _ := os.ReadDir(dir)
	return len(files) > 0
}

// preparePeerClient gives the node and its Client one HTTP client.
func (c *Config) preparePeerClient() (closeConnections func()) {
	closeConnections = func() {}
	if c.Node.PeerClient == nil {
		c.Node.PeerClient = newHTTPClient()
		closeConnections = c.Node.PeerClient.CloseIdleConnections
	}
	if c.Earlier != nil {
		marking := *c.Node.PeerClient
		marking.Transport = markingTransport{cmp.Or(marking.Transport, http.DefaultTransport)}
		c.Node.PeerClient = &marking
	}
	return closeConnections
}

// Close stops the node as node.Node.Close does, with its server and its client. It stays
// a member unless Leave was called first. After an error, a call of the Storage may
// still be running.
func (n *Node) Close() error {
	err := n.Node.Close()
	<-n.stopped
	return cmp.Or(n.err, err)
}

// Run is all of a program's main: it starts a node, logs how that goes, and closes it
// when ctx ends or the process gets SIGINT or SIGTERM.
func Run(ctx context.Context, config Config) error {
	return program.Run(ctx, config.Node, func(ctx context.Context) (program.Member, error) {
		n, err := Start(ctx, config)
		if err != nil {
			return program.Member{}, err
		}
		return program.Member{Addr: n.Addr, Ready: n.Ready, Stopped: n.stopped, Close: n.Close}, nil
	})
}
