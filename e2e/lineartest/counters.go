package lineartest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

// Number is what the counter answers. Time is when the node counted.
type Number struct {
	Fence guard.Fence
	Count int
	Node  string
	Time  time.Time
}

// Count sends one request to a counter, and never a second.
func Count(ctx context.Context, client *http.Client, ticket guard.Ticket) (n Number, err error) {
	request, err := ticket.NewRequest(ctx, http.MethodPost, "/count", nil)
	if err != nil {
		return n, err
	}
	reply, err := ticket.Do(client, request)
	if err != nil {
		return n, err
	}
	defer reply.Body.Close()
	return n, json.NewDecoder(reply.Body).Decode(&n)
}

// KeepAlive returns a client that keeps enough connections for traffic.
func KeepAlive(t testing.TB) *http.Client {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// tenure is one node's ownership of a key, under one fence.
type tenure struct {
	fence          guard.Fence
	node           string
	count, skipped int
}

// counter says what a node without data may forget: a key's count, and only when
// the fence rises, after which it must start again from one. Under one fence there
// is one node, and a count is skipped only for a request that got no answer. The
// input is how many of those there may have been.
var counter = porcupine.Model{
	Init: func() any { return tenure{} },
	Step: func(state, input, output any) (bool, any) {
		was := state.(tenure)
		n := output.(Number)
		if n.Fence.Compare(was.fence) > 0 {
			was = tenure{fence: n.Fence, node: n.Node}
		}
		next := was
		next.count = n.Count
		next.skipped += n.Count - was.count - 1
		sameOwner := n.Fence == was.fence && n.Node == was.node
		skipsAreExplained := next.skipped <= input.(int)
		return sameOwner && n.Count > was.count && skipsAreExplained, next
	},
}

// Counters is traffic on a few keys of the counter example.
type Counters struct {
	*recorder
	answers atomic.Int64
}

// StartCounters follows a ring, and sends half of its requests by an old epoch. In
// cutover, a request goes to the old or the new owner at random.
func StartCounters(t *testing.T, config client.Config) *Counters {
	var recent [16]atomic.Pointer[ring.Ring]
	config.Observe = func(r *ring.Ring) { recent[r.Epoch()%16].Store(r) }
	newest := ringtest.Dial(t, config)
	client := KeepAlive(t)
	h := &Counters{recorder: newRecorder(t)}
	h.every(5*time.Millisecond, func(ctx context.Context, key string) {
		r := cmp.Or(recent[rand.N(16)].Load(), newest.Ring())
		if rand.N(2) == 0 {
			r = newest.Ring()
		}
		owners := r.Route(key).Write()
		if len(owners) == 0 {
			return
		}
		ticket := guard.NewTicket(r, owners[rand.N(len(owners))], key, guard.Write)
		op := porcupine.Operation{Input: ticket, Call: h.now(), Return: never}
		n, err := Count(ctx, client, ticket)
		if _, refused := errors.AsType[*guard.Refusal](err); refused {
			return
		}
		if err == nil {
			op.Output = n
			op.Return = h.now()
			h.answers.Add(1)
		}
		h.add(key, op)
	})
	return h
}

// Served waits for some more answers.
func (h *Counters) Served() {
	want := h.answers.Load() + 50
	require.Eventually(h.t, func() bool { return h.answers.Load() >= want }, ringtest.Patience, 5*time.Millisecond)
}

// Check stops the traffic, and requires that keys changed owner, that each had one
// at a time, and that its fence rose with each.
func (h *Counters) Check() {
	t := h.t
	h.stop()
	// By the nodes' own clock, which they share, no owner acts after the next has begun.
	handovers := 0
	for key, ops := range h.byKey {
		var numbers []Number
		for _, op := range ops {
			if n, answered := op.Output.(Number); answered {
				numbers = append(numbers, n)
			}
		}
		slices.SortFunc(numbers, func(a, b Number) int { return a.Time.Compare(b.Time) })
		for i := 1; i < len(numbers); i++ {
			was, is := numbers[i-1], numbers[i]
			if was.Node != is.Node {
				handovers++
			}
			fenceRose := is.Fence.Compare(was.Fence) > 0
			sameOwner := is.Fence == was.Fence && is.Node == was.Node
			require.True(t, fenceRose || sameOwner, "key %s: %+v, then %+v", key, was, is)
		}
	}
	require.Positive(t, handovers)
	t.Logf("keys changed owner %d times", handovers)
	h.check(counter, countUnanswered, repeatNumber)
}

// countUnanswered keeps the requests that were answered, and gives each as input the
// number of others that may have been counted before it under its fence.
func countUnanswered(ops []porcupine.Operation) (answered []porcupine.Operation) {
	lost := slices.DeleteFunc(slices.Clone(ops), func(op porcupine.Operation) bool { return op.Return != never })
	for _, op := range ops {
		if n, ok := op.Output.(Number); ok {
			unanswered := 0
			for _, other := range lost {
				ticket := other.Input.(guard.Ticket)
				sentToThisOwner := ticket.Node == n.Node && ticket.Version >= n.Fence.Version
				if sentToThisOwner && other.Call < op.Return {
					unanswered++
				}
			}
			op.Input = unanswered
			answered = append(answered, op)
		}
	}
	return answered
}

// repeatNumber gives the second request the answer of the first.
func repeatNumber(ops []porcupine.Operation) bool {
	if len(ops) < 2 {
		return false
	}
	ops[1].Output = ops[0].Output
	return true
}
