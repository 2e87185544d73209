package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/ringward/ringward/client/guard"
)

// PeersPath is where to mount Peers.
const PeersPath = "/ringward/"

const (
	copyPath    = PeersPath + "v1/copy"
	forwardPath = PeersPath + "v1/forward"
)

// Peers returns the handler through which other nodes copy ranges, repair replicas
// and forward writes. A node with a Store must serve it at PeersPath. It gives access to
// the data and checks no credentials, so protect it as you do the service itself.
func (n *Node) Peers() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+copyPath, n.serveCopy)
	mux.HandleFunc("POST "+pingPath, n.servePing)
	mux.HandleFunc("POST "+callBackPath, n.serveCallBack)
	mux.Handle("POST "+forwardPath, n.guardOps(guard.Forward, http.HandlerFunc(n.serveForward)))
	n.handleRepair(mux)
	n.handlePurge(mux)
	return mux
}

// postToPeer calls another node's Peers handler, and returns the body of its 200.
func (n *Node) postToPeer(ctx context.Context, ticket guard.Ticket, path string, body []byte) (io.ReadCloser, error) {
	if n.config.PeerAddr != nil {
		ticket.Addr = n.config.PeerAddr(ticket.Addr)
	}
	request, err := ticket.NewRequest(ctx, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	reply, err := ticket.Do(n.peers, request)
	if peerStatus(err) == http.StatusNotFound {
		return nil, fmt.Errorf("%s answered %w: it must serve Node.Peers at %s", ticket.Addr, errNoSuchPath, PeersPath)
	}
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		reply.Body.Close()
		return nil, fmt.Errorf("%s answered %d, which Node.Peers never does", ticket.Addr, reply.StatusCode)
	}
	return reply.Body, nil
}

// peerStatus returns the HTTP status with which a call to a peer failed, or zero.
func peerStatus(err error) int {
	if status, ok := errors.AsType[*guard.StatusError](err); ok {
		return status.Code
	}
	return 0
}
