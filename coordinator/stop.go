package coordinator

import (
	"context"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/transition"
)

// untilDone runs work that may place ranges, and stops the placement when ctx
// ends. To the work that looks like a change that fails, so its result is thrown away.
func untilDone[T any](ctx context.Context, state *transition.State, work func(*transition.State) (T, error)) (T, error) {
	stoppable := *state
	stoppable.Stop = ctx.Done()
	result, err := work(&stoppable)
	if ctx.Err() != nil {
		var none T
		return none, refusal.Unavailable.Wrap(ctx.Err())
	}
	return result, err
}
