package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// A node copies by calling its sources, so one with a wrong address, or behind a firewall,
// could finish a join and then own keys that nobody can get at. So before it copies
// ranges that are new to it, it has the source call it back, at its address in the ring.

const (
	callBackPath = PeersPath + "v1/call-back"
	pingPath     = PeersPath + "v1/ping"
)

// checkReachable returns ErrUnreachable if a job's source cannot reach this node.
func (n *Node) checkReachable(ctx context.Context, j *handoff.Job) error {
	ctx, cancel := context.WithTimeout(ctx, maxHold+n.leaseTTL())
	defer cancel()
	j.AwaitSource(n.now())
	defer j.StopAwaitingSource()
	ticket := guard.Ticket{UID: n.ringUID, Node: j.Source.ID, Addr: j.Source.Addr, Op: guard.Read, Version: j.Version}
	body, err := n.postToPeer(ctx, ticket, callBackPath, []byte(n.config.ID))
	if status, ok := errors.AsType[*guard.StatusError](err); ok && status.Code == http.StatusFailedDependency {
		return fmt.Errorf("%w %s", handoff.ErrUnreachable, status.Text)
	}
	if err == nil {
		body.Close()
	}
	if errors.Is(err, errNoSuchPath) {
		return nil // the source is of a release that calls nobody back
	}
	return err
}

// serveCallBack is the source's side of checkReachable. It calls no address but a member's.
func (n *Node) serveCallBack(w http.ResponseWriter, r *http.Request) {
	var id string
	ticket, ok := readPeerRequest(w, r, func(body []byte) error {
		id = string(body)
		return ring.CheckID(id)
	})
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), leaseCallTimeout(n.leaseTTL()))
	defer cancel()
	_ = n.client.WaitFor(ctx, ticket.Version) // it fails only with ctx
	copier, isMember := n.client.Ring().Node(id)
	if !isMember || ctx.Err() != nil {
		guard.WriteError(w, &guard.Refusal{Reason: "the node is not at the epoch that asks for the copy"})
		return
	}
	body, err := n.postToPeer(ctx, guard.Ticket{UID: n.ringUID, Node: id, Addr: copier.Addr, Op: guard.Read}, pingPath, nil)
	if err != nil {
		http.Error(w, fmt.Sprintf("at %s: %v", copier.Addr, err), http.StatusFailedDependency)
		return
	}
	body.Close()
}

// servePing answers whether this is the node that the ticket is for.
func (n *Node) servePing(w http.ResponseWriter, r *http.Request) {
	ticket, err := guard.TicketOf(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if ticket.UID != n.ringUID || ticket.Node != n.config.ID {
		guard.WriteError(w, &guard.Refusal{Reason: "another node, or a node of another ring, has this address"})
	}
}
