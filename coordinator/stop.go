package coordinator

import (
	"context"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/transition"
)

// runStoppable runs work once, and stops any placement in it when ctx ends. The work
// takes a stopped placement for a change that fails, so its result is then thrown away.
func runStoppable[T any](ctx context.Context, state *transition.State, work func(*transition.State) (T, error)) (T, error) {
	stoppable := *state
	stoppable.Stop = ctx.Done()
	result, err := work(&stoppable)
	if ctx.Err() != nil {
		var none T
		return none, refusal.Unavailable.Wrap(ctx.Err())
	}
	return result, err
}
