package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

const (
	purgePath  = PeersPath + "v1/purge/request"
	floorsPath = PeersPath + "v1/purge/floors"
)

// busyOwnerPause is how long a round waits before it asks a busy owner again.
const busyOwnerPause = 100 * time.Millisecond

// purgeAnswer is what an owner says to a purge.Request that it has carried out.
type purgeAnswer struct {
	Removed int `json:"removed"`
}

// purgeConfig returns nil for a node whose store takes no part.
func (n *Node) purgeConfig() *handoff.PurgeConfig {
	store, canPurge := n.config.Store.(purge.Store)
	kind := n.client.Ring().Settings().Handoff
	if !canPurge || kind == ring.Timed || !store.Purges(kind) {
		return nil
	}
	return &handoff.PurgeConfig{Started: n.started}
}

// handlePurge leaves out the paths in which the node takes no part. That is how its peers tell.
func (n *Node) handlePurge(mux *http.ServeMux) {
	if n.core.Purges() {
		mux.HandleFunc("POST "+purgePath, n.servePurge)
	}
	if n.keepsFloors() {
		mux.HandleFunc("POST "+floorsPath, n.serveFloors)
	}
}

// leadPurge takes a round to its end.
func (n *Node) leadPurge(ctx context.Context, round *purge.Round) error {
	for ctx.Err() == nil {
		step := round.Next()
		switch {
		case len(step.Scan) > 0:
			deletes, err := n.config.Store.(purge.Store).NextDeletes(ctx, step.Scan, step.After)
			if err != nil {
				return fmt.Errorf("its store failed: %w", err)
			}
			round.Found(deletes)
		case step.Request != nil:
			round.Answered(n.askToPurge(ctx, step))
		case step.AwaitWrites:
			sleep(ctx, n.leaseTTL())
		case step.Pause:
			sleep(ctx, busyOwnerPause)
		default:
			n.logPurge(round.Outcome)
			return nil
		}
	}
	return ctx.Err()
}

func (n *Node) logPurge(outcome purge.Outcome) {
	if outcome.Problem != "" {
		n.log.Warn("some deletes were not purged", "purged", outcome.Purged, "reason", outcome.Problem)
	} else if outcome.Purged > 0 {
		n.log.Info("purged deletes", "purged", outcome.Purged)
	}
}

func (n *Node) askToPurge(ctx context.Context, step purge.Step) (removed int, err error) {
	// An owner that hangs must not hold up the ranges of the others for good.
	ctx, cancel := context.WithTimeout(ctx, 2*maxHold+n.leaseTTL())
	defer cancel()
	ticket := guard.Ticket{UID: n.ringUID, Node: step.To.ID, Addr: step.To.Addr, Op: guard.Write, Version: step.Version}
	if step.To.ID == n.config.ID {
		return n.carryOutPurge(ctx, ticket, step.Request)
	}
	request, err := json.Marshal(step.Request)
	if err != nil {
		return 0, err
	}
	body, err := n.postToPeer(ctx, ticket, purgePath, request)
	if errors.Is(err, errNoSuchPath) {
		return 0, purge.ErrTakesNoPart
	}
	if err != nil {
		return 0, err
	}
	defer body.Close()
	var answer purgeAnswer
	err = json.NewDecoder(io.LimitReader(body, 1<<10)).Decode(&answer)
	return answer.Removed, err
}

func (n *Node) servePurge(w http.ResponseWriter, r *http.Request) {
	var request purge.Request
	ticket, ok := readPeerRequest(w, r, func(body []byte) error {
		if err := json.Unmarshal(body, &request); err != nil {
			return err
		}
		return checkPurgeRequest(&request)
	})
	if !ok {
		return
	}
	removed, err := n.carryOutPurge(r.Context(), ticket, &request)
	if err != nil {
		guard.WriteError(w, err)
		return
	}
	_ = json.NewEncoder(w).Encode(purgeAnswer{Removed: removed})
}

func checkPurgeRequest(request *purge.Request) error {
	if err := checkSpans(request.Spans); err != nil {
		return err
	}
	request.Spans = request.Spans.Union(nil)
	liesOutside := func(d purge.Delete) bool { return !request.Spans.Contains(d.Hash) }
	if slices.ContainsFunc(request.Deletes, liesOutside) {
		return errors.New("a delete lies outside of the request's spans")
	}
	return nil
}

// carryOutPurge is an owner's side of a request, as a job that the core may cancel.
func (n *Node) carryOutPurge(ctx context.Context, ticket guard.Ticket, request *purge.Request) (removed int, err error) {
	var j *handoff.Job
	var jobCtx context.Context
	err = n.holdUntilAdmitted(ctx, func() (verdict handoff.Verdict, admitted bool) {
		j, verdict = n.core.AdmitPurge(&ticket, request)
		if j != nil {
			jobCtx = n.jobContext(ctx, j)
			n.wake()
		}
		return verdict, j != nil
	})
	if err != nil {
		return 0, err
	}
	defer n.finishJob(jobCtx, j, nil) // the leader reports a failure

	// The gate holds the ranges' requests meanwhile, so the wait must be short.
	waitCtx, cancel := context.WithTimeout(jobCtx, maxHold)
	defer cancel()
	if n.await(waitCtx, func() bool { return n.core.MayPurge(j) }) != nil {
		return 0, &guard.Refusal{Reason: "a request or a repair in these ranges has not ended"}
	}
	removed, err = n.applyPurge(jobCtx, request)

	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil && !n.core.StillCounts(j) {
		return 0, &guard.Refusal{Reason: "the ranges have changed"}
	}
	return removed, err
}

func (n *Node) applyPurge(ctx context.Context, request *purge.Request) (removed int, err error) {
	store := n.config.Store.(purge.Store)
	switch request.Action {
	case purge.Advise, purge.Seal:
		return 0, n.raiseFloors(request.Floors())
	case purge.Keep:
		return 0, store.KeepDeletes(ctx, request.Deletes)
	case purge.Remove:
		return store.RemoveDeletes(ctx, request.Deletes)
	}
	return 0, fmt.Errorf("this version of Ringward knows no action %.40q: upgrade it", request.Action)
}
