package node

import (
	"context"
	"sync"
	"time"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/repair"
)

// sampleAfter spares a short copy the estimate of its size.
const sampleAfter = 100 * time.Millisecond

// startSampling finds out, beside a copy, about how large that is. The leader then
// knows whether it is worth undoing for smaller waves. A failure only leaves that unknown.
func (n *Node) startSampling(ctx context.Context, j *handoff.Job) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	sampling.Go(func() {
		sleep(ctx, sampleAfter)
		if ctx.Err() != nil {
			return
		}
		// With the job itself, this answer would count as data from a source that has stalled.
		aside := &handoff.Job{Source: j.Source, Version: j.Version}
		question := repair.EncodeQuestions([]repair.Question{{Spans: j.Sample(), Parts: 1}})
		answer, err := n.readFromSource(ctx, aside, &unlimited, digestsPath, question)
		if err != nil {
			return
		}
		if digests, err := repair.DecodeDigests(answer, 1); err == nil {
			n.update(func() { n.core.NoteSample(j, digests[0].Bytes) })
		}
	})
	return func() {
		cancel()
		sampling.Wait()
	}
}
