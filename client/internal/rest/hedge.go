package rest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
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
		from string
		out  Out
		err  error
	}
	order := c.inOrder()
	answers := make(chan answer, len(order))
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	h := hedge{isGiven: c.isGiven, waiting: order[1:]}
	ask := func(endpoint string, r Request) {
		h.asked = append(h.asked, endpoint)
		asking.Go(func() {
			a := answer{from: endpoint}
			a.err = c.try(ctx, endpoint, r, func(body io.Reader) error { return json.NewDecoder(body).Decode(&a.out) })
			answers <- a
		})
	}

	first := order[0]
	ask(first, r)
	for len(h.asked) > 0 {
		select {
		case <-time.After(r.Wait + late):
			h.overdue()
		case a := <-answers:
			if Conclusive(a.err) {
				c.moveOn(first, a.from)
				return a.out, a.err
			}
			h.fail(a.from)
			err = c.worthReporting(err, a.from, a.err)
		}
		r.Wait = 0
		if ctx.Err() == nil {
			for _, endpoint := range h.next() {
				ask(endpoint, r)
			}
		}
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		c.MovePast(first)
	}
	return out, err
}

// hedge decides whom SendHedged asks next. Given and learned endpoints take their turns
// side by side, so that learned ones that are out of reach never delay a given one.
type hedge struct {
	isGiven func(endpoint string) bool
	// Each endpoint is in one of these, or in none if it is learned and has failed.
	waiting, asked, failed []string
}

func (h *hedge) isLearned(endpoint string) bool { return !h.isGiven(endpoint) }

// next takes the next given endpoint and the next learned one.
func (h *hedge) next() (endpoints []string) {
	for _, isOfKind := range []func(string) bool{h.isGiven, h.isLearned} {
		if i := slices.IndexFunc(h.waiting, isOfKind); i >= 0 {
			endpoints = append(endpoints, h.waiting[i])
			h.waiting = slices.Delete(h.waiting, i, i+1)
		}
	}
	return endpoints
}

func (h *hedge) fail(endpoint string) {
	i := slices.Index(h.asked, endpoint)
	h.asked = slices.Delete(h.asked, i, i+1)
	if h.isGiven(endpoint) {
		h.failed = append(h.failed, endpoint)
	}
}

// overdue gives the given endpoints that failed another turn while a learned one is
// awaited. Had none been learned, the call would have ended and been made again by now.
func (h *hedge) overdue() {
	if slices.ContainsFunc(h.asked, h.isLearned) {
		h.waiting = append(h.waiting, h.failed...)
		h.failed = nil
	}
}
