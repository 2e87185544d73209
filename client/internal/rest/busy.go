package rest

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/ringward/ringward/api/wire"
)

// maxBusyWait is how long a call goes on asking coordinators that are busy.
const maxBusyWait = time.Minute

// retryAfter returns how long a reply asks its caller to wait, or zero.
func retryAfter(reply *http.Response) time.Duration {
	seconds, err := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16)
	if err != nil || reply.StatusCode != http.StatusTooManyRequests {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// WhileBusy repeats a call for as long as it is told to wait and try again, up
// to a minute. It returns the call's last error.
func WhileBusy(ctx context.Context, call func() error) error {
	deadline := time.Now().Add(maxBusyWait)
	for {
		err := call()
		problem, refused := errors.AsType[*wire.Problem](err)
		if !refused || problem.RetryAfter == 0 {
			return err
		}
		pause := problem.RetryAfter + rand.N(problem.RetryAfter/2) // so that those refused together do not return together
		if time.Until(deadline) < pause {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}
