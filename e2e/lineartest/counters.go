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
		t, n := state.(tenure), output.(Number)
		if n.Fence.Compare(t.fence) > 0 {
			t = tenure{fence: n.Fence, node: n.Node}
		}
		next := tenure{t.fence, t.node, n.Count, t.skipped + n.Count - t.count - 1}
		return n.Fence == t.fence && n.Node == t.node && n.Count > t.count && next.skipped <= input.(int), next
	},
}

// Counters is traffic on a few keys of the counter example.
type Counters struct {
	*recorder
	answers atomic.Int64
}

// StartCounters follows a ring, and sends half of its requests by an old epoch. In
// cutover, any goes to either node.
func StartCounters(t *testing.T, config client.Config) *Counters {
	var recent [16]atomic.Pointer[ring.Ring]
	config.Observe = func(r *ring.Ring) { recent[r.Epoch()%16].Store(r) }
	newest, client := ringtest.Dial(t, config), KeepAlive(t)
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
		} else if err == nil {
			op.Output, op.Return = n, h.now()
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
			require.True(t, is.Fence.Compare(was.Fence) > 0 || is.Fence == was.Fence && is.Node == was.Node, "key %s: %+v, then %+v", key, was, is)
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
				if ticket := other.Input.(guard.Ticket); other.Call < op.Return && ticket.Node == n.Node && ticket.Version >= n.Fence.Version {
					unanswered++
				}
			}
			op.Input = unanswered
			answered = append(answered, op)
		}
	}
	return answered
}

func repeatNumber(ops []porcupine.Operation) bool {
	if len(ops) > 1 {
		ops[1].Output = ops[0].Output
	}
	return len(ops) > 1
}
