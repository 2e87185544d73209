package node

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
)

const (
	pollPath    = PeersPath + "v1/repair/poll"
	digestsPath = PeersPath + "v1/repair/digests"
	recordsPath = PeersPath + "v1/repair/records"
	debtsPath   = PeersPath + "v1/repair/debts"
)

var errNoSuchPath = errors.New("404 Not Found")

// handleRepair leaves the paths out if the node takes no part. That is how its peers tell.
func (n *Node) handleRepair(mux *http.ServeMux) {
	if !n.core.Repairs() {
		return
	}
	mux.HandleFunc("POST "+pollPath, n.servePoll)
	mux.HandleFunc("POST "+digestsPath, n.serveDigests)
	mux.HandleFunc("POST "+recordsPath, n.serveRecords)
	mux.HandleFunc("POST "+debtsPath, n.serveDebts)
}

// mergeDifferences takes a job's comparison with its source to the end.
func (n *Node) mergeDifferences(ctx context.Context, j *handoff.Job) error {
	comparison := j.Comparison
	comparison.LeafBytes = sync.OnceValue(func() uint64 { return n.leafBytes(ctx, j.Spans) })
	for {
		var err error
		step := comparison.Next()
		switch {
		case len(step.Merge) > 0:
			err = n.importFromSource(ctx, j, recordsPath, step.Merge)
		case len(step.Ask) > 0:
			err = n.askBothReplicas(ctx, j, step.Ask)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// askBothReplicas has the two stores work at the same time.
func (n *Node) askBothReplicas(ctx context.Context, j *handoff.Job, questions []repair.Question) error {
	groups := repair.Groups(questions)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var mine, theirs []repair.Digest
	var own sync.WaitGroup
	own.Go(func() {
		err := n.digestGroups(ctx, groups, func(d repair.Digest) error {
			mine = append(mine, d)
			return nil
		})
		if err != nil {
			cancel(err)
		}
	})
	answer, err := n.readFromSource(ctx, j, &n.throttle.in, digestsPath, repair.EncodeQuestions(questions))
	if err == nil {
		theirs, err = repair.DecodeDigests(answer, len(groups))
	}
	if err != nil {
		cancel(err)
	}
	own.Wait()
	// A store that was cancelled may have stopped early without saying so.
	if err := context.Cause(ctx); err != nil {
		return err
	}
	j.Comparison.Answer(mine, theirs)
	return nil
}

// serveDigests is the source's side of askBothReplicas.
func (n *Node) serveDigests(w http.ResponseWriter, r *http.Request) {
	var questions []repair.Question
	var spans ring.Spans
	ticket, ok := readPeerRequest(w, r, func(body []byte) (err error) {
		questions, spans, err = repair.DecodeQuestions(body)
		return err
	})
	if !ok {
		return
	}
	n.streamAsJob(w, r, n.core.Share, ticket, spans, func(ctx context.Context, w io.Writer) error {
		return n.digestGroups(ctx, repair.Groups(questions), func(d repair.Digest) error {
			_, err := w.Write(d.Append(nil))
			return err
		})
	})
}

// serveRecords is serveCopy for a repair, which needs no range to be moving.
func (n *Node) serveRecords(w http.ResponseWriter, r *http.Request) {
	n.serveExport(w, r, n.core.Share)
}

// lacksRepair reports whether a call failed because the peer takes no part in repair.
func lacksRepair(err error) bool { return errors.Is(err, errNoSuchPath) }
