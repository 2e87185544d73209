package node

import (
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
)

// rememberedWrites is how many writes a node remembers exactly for its fellow owners.
const rememberedWrites = 1 << 16

// unlimited is the bandwidth of what replicas say about writes. That grows with the
// requests, and like them is not held to copy_rate.
var unlimited bandwidth

// repairConfig returns nil for a node that has no replica to repair.
func (n *Node) repairConfig() (*handoff.RepairConfig, error) {
	if n.config.Store == nil || n.client.Ring().Settings().Handoff != ring.Shared {
		return nil, nil
	}
	config := &handoff.RepairConfig{Memory: rememberedWrites, Random: rand.Uint64(), Started: n.started}
	var err error
	if n.dir != nil {
		config.Saved, err = n.dir.takeDebts()
	}
	return config, err
}

// poll asks a fellow owner what the node may have missed.
func (n *Node) poll(ctx context.Context, j *handoff.Job) error {
	body, err := json.Marshal(j.Poll)
	if err != nil {
		return err
	}
	answer, err := n.readFromSource(ctx, j, &unlimited, pollPath, body)
	if lacksRepair(err) {
		return handoff.ErrNoRepair
	}
	if err != nil {
		return err
	}
	j.Offer, err = repair.DecodeOffer(answer)
	return err
}

func (n *Node) servePoll(w http.ResponseWriter, r *http.Request) {
	var poll repair.Poll
	ticket, ok := readPeerRequest(w, r, func(body []byte) error {
		if err := json.Unmarshal(body, &poll); err != nil {
			return err
		}
		return checkSpans(poll.Except)
	})
	if !ok {
		return
	}
	var offer repair.Offer
	err := n.holdUntilAdmitted(r.Context(), func() (verdict handoff.Verdict, admitted bool) {
		offer, verdict, admitted = n.core.AnswerPoll(&ticket, poll)
		return verdict, admitted
	})
	n.answerPeer(w, r, offer.Encode(), err)
}

// askForDebts follows a complete copy. It never fails, since that would waste the copy.
func (n *Node) askForDebts(ctx context.Context, j *handoff.Job) {
	body, err := json.Marshal(j.Spans)
	if err == nil {
		body, err = n.readFromSource(ctx, j, &unlimited, debtsPath, body)
	}
	if err == nil {
		j.Debts, err = repair.DecodeDebts(body)
	}
	j.DebtsUnknown = err != nil && !lacksRepair(err)
}

func (n *Node) serveDebts(w http.ResponseWriter, r *http.Request) {
	ticket, spans, ok := readSpansRequest(w, r)
	if !ok {
		return
	}
	var debts []repair.Debt
	err := n.holdUntilAdmitted(r.Context(), func() (verdict handoff.Verdict, admitted bool) {
		debts, verdict, admitted = n.core.Debts(&ticket, spans)
		return verdict, admitted
	})
	n.answerPeer(w, r, repair.EncodeDebts(debts), err)
}

// answerPeer sends an answer that is at hand, unless the request was refused.
func (n *Node) answerPeer(w http.ResponseWriter, r *http.Request, answer []byte, refusal error) {
	if refusal != nil {
		guard.WriteError(w, refusal)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), n.leaseTTL())
	defer cancel()
	// The peer asks again after a failure.
	_ = sendStream(ctx, w, n.newTurn(&unlimited), n.leaseTTL(), func(w io.Writer) error {
		_, err := w.Write(answer)
		return err
	})
}
