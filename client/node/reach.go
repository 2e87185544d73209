package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
)

// A node copies by calling its sources, so one with a wrong address, or behind a firewall,
// could finish a join and then own keys that nobody can get at. So before a source gives
// ranges to a node that asks for it, it calls that node back, at the address in the ring.

const (
	pingPath = PeersPath + "v1/ping"
	// callBackParameter, in the query of a copy, has the id of the node to call back.
	callBackParameter = "call_back"
)

// copyPathFor returns the path and the query by which to ask for a job's copy.
func (n *Node) copyPathFor(j *handoff.Job) string {
	if !j.IsIncoming() {
		return copyPath
	}
	return copyPath + "?" + url.Values{callBackParameter: {n.config.ID}}.Encode()
}

// callBack reports whether the copy that a request asks for may go on. If not, it has answered.
func (n *Node) callBack(w http.ResponseWriter, r *http.Request, version uint64) bool {
	id := r.URL.Query().Get(callBackParameter)
	if id == "" {
		return true
	}
	ctx, cancel := context.WithTimeout(r.Context(), leaseCallTimeout(n.leaseTTL()))
	defer cancel()
	if err := n.client.WaitFor(ctx, version); err != nil {
		guard.WriteError(w, &guard.Refusal{Reason: "the node has yet to reach the epoch that asks for the copy"})
		return false
	}
	copier, isMember := n.client.Ring().Node(id)
	if !isMember {
		return true // the wave is over, and the copy will be refused for that
	}
	ticket := guard.Ticket{UID: n.ringUID, Node: id, Addr: copier.Addr, Op: guard.Read}
	body, err := n.postToPeer(ctx, ticket, pingPath, nil)
	if err != nil {
		http.Error(w, fmt.Sprintf("at %s: %v", copier.Addr, err), http.StatusFailedDependency)
		return false
	}
	body.Close()
	return true
}

// explainCallBack turns a source's word that it could not call back into ErrUnreachable.
func explainCallBack(err error) error {
	status, ok := errors.AsType[*guard.StatusError](err)
	if !ok || status.Code != http.StatusFailedDependency {
		return err
	}
	return fmt.Errorf("%w %s", handoff.ErrUnreachable, status.Text)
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
