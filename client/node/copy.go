package node

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// copyFromSource gives the store all that one source has in a job's spans.
func (n *Node) copyFromSource(ctx context.Context, j *handoff.Job) (err error) {
	if j.IsIncoming() {
		if err := n.checkReachable(ctx, j); err != nil {
			return err
		}
	}
	if err := n.copyFloors(ctx, j); err != nil {
		return err
	}
	if j.Comparison == nil && n.core.Repairs() {
		defer n.startSampling(ctx, j)()
	}
	if j.Comparison != nil {
		err = n.mergeDifferences(ctx, j)
	}
	if j.Comparison == nil || lacksRepair(err) {
		err = n.importFromSource(ctx, j, copyPath, j.Spans)
	}
	if err == nil && n.core.Repairs() {
		n.askForDebts(ctx, j)
	}
	return err
}

// importFromSource merges a complete export of some spans into the store.
func (n *Node) importFromSource(ctx context.Context, j *handoff.Job, path string, spans ring.Spans) error {
	request, err := json.Marshal(spans)
	if err != nil {
		return err
	}
	return n.streamFromSource(ctx, j, &n.throttle.in, path, request, func(r io.Reader) error { return n.config.Store.Import(ctx, r) })
}

// serveCopy is the source's side of importFromSource.
func (n *Node) serveCopy(w http.ResponseWriter, r *http.Request) { n.serveExport(w, r, n.core.Export) }

func (n *Node) serveExport(w http.ResponseWriter, r *http.Request, admit admitFunc) {
	ticket, spans, ok := readSpansRequest(w, r)
	if !ok {
		return
	}
	n.streamAsJob(w, r, admit, ticket, spans, func(ctx context.Context, w io.Writer) error {
		if n.config.Store == nil {
			return nil
		}
		return n.config.Store.Export(ctx, spans, w)
	})
}
