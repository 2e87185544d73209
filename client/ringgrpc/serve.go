package ringgrpc

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"

	"github.com/ringward/ringward/client/node"
)

// lastAnswers is how long handlers get to return once they are cancelled.
const lastAnswers = 250 * time.Millisecond

// Serve is node.Node.Serve for a gRPC server that has ServerOptions. Start calls it.
func Serve(ctx context.Context, n *node.Node, server *grpc.Server, listener net.Listener) error {
	return n.ServeWith(ctx, stoppable{Server: server, listener: listener}, listener)
}

// stoppable makes a gRPC server a node.Server.
type stoppable struct {
	*grpc.Server
	listener net.Listener
}

// Stop leaves no call in doubt. GracefulStop sends each caller a GOAWAY, and goes on
// taking calls, which the guard refuses, until the caller has shown that it has read that.
func (s stoppable) Stop(ctx context.Context) (finished bool) {
	defer s.listener.Close() // gRPC knows of it only once Serve has begun
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.GracefulStop()
	}()
	select {
	case <-stopped:
		return true
	case <-ctx.Done():
	}
	go s.Server.Stop() // it waits for a lock that GracefulStop holds while a handler hangs
	select {
	case <-stopped:
		return true
	case <-time.After(lastAnswers):
		return false
	}
}
