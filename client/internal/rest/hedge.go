package rest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"
)

// SendHedged is Send for a request that cannot wait for one coordinator to time out.
// Each time that one fails, or is overdue by late, the next is asked as well, and the
// first answer counts. Only the first coordinator is asked to hold its reply. late
// must be positive.
func SendHedged[Out, In any](ctx context.Context, c *Caller, r Request, in In, late time.Duration) (out Out, err error) {
	r.Body, err = json.Marshal(in)
	if err != nil {
		return out, err
	}
	type answer struct {
		from uint32
		out  Out
		err  error
	}
	answers := make(chan answer, c.Len())
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ask := func(n uint32, r Request) {
		asking.Go(func() {
			a := answer{from: n}
			a.err = c.try(ctx, c.at(n), r, func(body io.Reader) error { return json.NewDecoder(body).Decode(&a.out) })
			answers <- a
		})
	}

	first := c.current.Load()
	ask(first, r)
	asked, failed := 1, 0
	for failed < asked {
		select {
		case <-time.After(r.Wait + late):
		case a := <-answers:
			if Conclusive(a.err) {
				c.current.CompareAndSwap(first, a.from)
				return a.out, a.err
			}
			failed++
			err = a.err
		}
		r.Wait = 0
		if asked < c.Len() && ctx.Err() == nil {
			ask(first+uint32(asked), r)
			asked++
		}
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		c.MovePast(c.at(first))
	}
	return out, err
}
