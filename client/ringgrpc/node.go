package ringgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/ringward/ringward/client/internal/program"
	"github.com/ringward/ringward/client/node"
)

// Config describes a node with a gRPC service. It needs Node, Listen and Register.
type Config struct {
	// Node is as for node.Start. Its PeerClient is supplied, and so is its Addr if that is empty.
	Node node.Config
	// Listen is the HOST:PORT to serve on.
	Listen string
	// Register adds the application's services to n.Server, before that serves.
	Register func(n *Node)
	// Unguarded names the services and methods that take calls without a ticket. See ServerOptions.
	Unguarded []string
	// ServerOptions are for TLS, limits and interceptors. Those run before the guard, and
	// also see the calls of other nodes.
	ServerOptions []grpc.ServerOption
	// DialOptions are for the calls to other nodes, and must have what those need to pass.
	DialOptions []grpc.DialOption
}

// Node is one running member, with its server.
type Node struct {
	*node.Node
	// Addr is where callers reach it.
	Addr string
	// Server is for registering services. Do not start or stop it.
	Server *grpc.Server
	// Conn calls any node of the ring. Close closes it.
	Conn *Conn

	// stopped is closed once the node has stopped, and err says how that went.
	stopped chan struct{}
	err     error
}

// Start starts a node and serves it; ctx bounds only the start. Call Ready to wait until
// the node has joined. All nodes of the ring must be started this way, since they call
// each other by gRPC.
func Start(ctx context.Context, config Config) (*Node, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	connections, err := newPool(config.DialOptions)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, err
	}
	config.Node.Addr = cmp.Or(config.Node.Addr, listener.Addr().String())
	config.Node.PeerClient = &http.Client{Transport: peerTransport{connections}}
	member, err := node.Start(ctx, config.Node)
	if err != nil {
		connections.close()
		return nil, errors.Join(err, listener.Close())
	}

	// gRPC cannot stop while a connection is in its handshake, which by default may take two minutes.
	defaults := []grpc.ServerOption{grpc.ConnectionTimeout(pingAfter)}
	n := &Node{
		Node:    member,
		Addr:    config.Node.Addr,
		Server:  grpc.NewServer(slices.Concat(defaults, config.ServerOptions, ServerOptions(member, config.Unguarded...))...),
		Conn:    startConn(member.Client(), connections),
		stopped: make(chan struct{}),
	}
	registerPeers(n.Server, member.Peers(), config.logger())
	config.Register(n)
	go func() {
		defer close(n.stopped)
		n.err = errors.Join(Serve(context.Background(), member, n.Server, listener), n.Conn.Close())
	}()
	return n, nil
}

func (c *Config) check() error {
	switch {
	case c.Listen == "":
		return errors.New("a node needs a HOST:PORT to listen on")
	case c.Register == nil:
		return errors.New("a node needs a Register function, which adds its services to the server")
	case c.Node.PeerClient != nil || c.Node.PeerAddr != nil:
		return errors.New("these nodes call each other by gRPC, at their Addr: leave PeerClient and PeerAddr unset, and use DialOptions")
	case strings.Contains(c.Node.Addr, "/"):
		return fmt.Errorf("the Addr of a gRPC node is a HOST:PORT, not %q: TLS goes in ServerOptions and DialOptions", c.Node.Addr)
	}
	return nil
}

func (c *Config) logger() *slog.Logger {
	return cmp.Or(c.Node.Logger, slog.Default()).With("node", c.Node.ID)
}

// Close stops the node as node.Node.Close does, with its server and its Conn.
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
