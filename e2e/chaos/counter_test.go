//go:build unix

package chaos_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/internal/ringtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// number is what the counter answers. Time is when the node counted.
type number struct {
	Fence guard.Fence
	Count int
	Node  string
	Time  time.Time
}

// count sends one request, and never a second.
func count(ctx context.Context, client *http.Client, ticket guard.Ticket) (n number, err error) {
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

func keepAlive(t testing.TB) *http.Client {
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
		t, n := state.(tenure), output.(number)
		if n.Fence.Compare(t.fence) > 0 {
			t = tenure{fence: n.Fence, node: n.Node}
		}
		next := tenure{t.fence, t.node, n.Count, t.skipped + n.Count - t.count - 1}
		return n.Fence == t.fence && n.Node == t.node && n.Count > t.count && next.skipped <= input.(int), next
	},
}

func TestAKeyHasOneOwnerAtATimeUnderFaults(t *testing.T) {
	t.Parallel()
	f := newStormFleet(t, counterProgram, change.Settings{Handoff: ring.Exclusive})
	var recent [16]atomic.Pointer[ring.Ring]
	newest := f.dial(func(r *ring.Ring) { recent[r.Epoch()%16].Store(r) })
	var answers atomic.Int64
	h, client := newHistory(t), keepAlive(t)
	// Half of the requests go by an old epoch, and in cutover any goes to either node.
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
		n, err := count(ctx, client, ticket)
		if _, refused := errors.AsType[*guard.Refusal](err); refused {
			return
		} else if err == nil {
			op.Output, op.Return = n, h.now()
			answers.Add(1)
		}
		h.add(key, op)
	})
	f.rage(func() {
		want := answers.Load() + 50
		require.Eventually(t, func() bool { return answers.Load() >= want }, ringtest.Patience, 5*time.Millisecond)
	}, passing, lasting)
	h.stop()

	// By the nodes' own clock, which they share, no owner acts after the next has begun.
	handovers := 0
	for key, ops := range h.byKey {
		var numbers []number
		for _, op := range ops {
			if n, answered := op.Output.(number); answered {
				numbers = append(numbers, n)
			}
		}
		slices.SortFunc(numbers, func(a, b number) int { return a.Time.Compare(b.Time) })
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
	h.check(t, counter, countUnanswered, repeatNumber)
}

// countUnanswered keeps the requests that were answered, and gives each as input the
// number of others that may have been counted before it under its fence.
func countUnanswered(ops []porcupine.Operation) (answered []porcupine.Operation) {
	lost := slices.DeleteFunc(slices.Clone(ops), func(op porcupine.Operation) bool { return op.Return != never })
	for _, op := range ops {
		if n, ok := op.Output.(number); ok {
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

func TestACountStartsAgainOnlyWhenItsKeyMoves(t *testing.T) {
	t.Parallel()
	f := newFleet(t, counterProgram, time.Minute, change.Settings{Handoff: ring.Exclusive})
	f.run(change.Batch{Join: f.fresh(2)})
	f.nodes["n1"].Expect("acquired") // until then, it may not have heard that the ring has members
	client, last := keepAlive(t), make([]number, 40)
	round := func() (moved int) {
		t.Helper()
		for i, was := range last {
			reply, err := client.Post("http://"+f.nodes["n1"].addr+"/next/k"+strconv.Itoa(i), "", nil)
			require.NoError(t, err)
			body, err := io.ReadAll(reply.Body)
			require.NoError(t, errors.Join(err, reply.Body.Close(), json.Unmarshal(body, &last[i])), "%s", body)
			if is := last[i]; is.Node == was.Node {
				require.Equal(t, number{was.Fence, was.Count + 1, was.Node, is.Time}, is)
			} else {
				moved++
				require.Equal(t, 1, is.Count)
				require.Positive(t, is.Fence.Compare(was.Fence))
			}
		}
		return moved
	}
	round()
	require.Zero(t, round())
	f.run(change.Batch{Join: f.fresh(1)})
	moved := round()
	require.True(t, 0 < moved && moved < len(last), moved)
	f.run(change.Batch{Leave: []string{"n3"}})
	require.Equal(t, moved, round())
}
