package overload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/ringtest"
)

// shape is a tokens ring's number of nodes and of replicas.
type shape struct{ nodes, replicas int }

var (
	mostRanges   = shape{16, 1}
	manyNodes    = shape{1000, 4}
	mostReplicas = shape{256, 16}
)

func (sh shape) name() string { return fmt.Sprintf("%d-nodes-%d-replicas", sh.nodes, sh.replicas) }

// members returns the shape's nodes, with weights that bring the ring just under the size tested.
func (sh shape) members(prefix string) (join []change.Member, ids []string) {
	size := placement.MaxSize / 12
	if *full {
		size = placement.MaxSize
	}
	tokens := (size - 1) / sh.replicas / sh.nodes
	for i := range sh.nodes {
		ids = append(ids, fmt.Sprint(prefix, "-", i))
	}
	join = ringtest.Join(ids...).Join
	for i := range join {
		join[i].Weight = new(float64(tokens) / float64(ring.Defaults().VNodes))
	}
	return join, ids
}

// subject is a ring with two past epochs that have no token in common.
type subject struct {
	shape
	path          string
	first, second uint64
	ids           []string
}

func (s *site) createTokens(name string, replicas int) {
	settings := ringtest.Timed(0)
	settings.Placement, settings.Replicas = ring.Tokens, replicas
	ringtest.Create(s.t, s.admin, name, settings)
}

func (s *site) build(sh shape) subject {
	run := func(b change.Batch) uint64 {
		status, err := s.admin.Run(s.t.Context(), sh.name(), b)
		require.NoError(s.t, err)
		return status.Epoch
	}
	s.createTokens(sh.name(), sh.replicas)
	r := subject{shape: sh, path: "rings/" + sh.name()}
	join, ids := sh.members("first")
	r.first = run(change.Batch{Join: join})
	run(change.Batch{Leave: ids})
	join, r.ids = sh.members("second")
	r.second = run(change.Batch{Join: join})
	for i := range 4 {
		run(change.Batch{Settings: &change.Tuning{PhaseTimeout: new(ring.Duration(time.Duration(i+1) * time.Hour))}})
	}
	return r
}

func get(format string, args ...any) request {
	return request{method: http.MethodGet, path: fmt.Sprintf(format, args...)}
}

func post(path string, batch change.Batch) request {
	body, _ := json.Marshal(batch)
	return request{method: http.MethodPost, path: path, body: string(body)}
}

// past returns one of four past epochs, so that not all requests can share their work.
func (r subject) past(i int) uint64 { return r.second + uint64(i%4) }

// shrink moves nearly every range.
func (r subject) shrink() change.Batch { return change.Batch{Leave: r.ids[r.nodes/4:]} }

func (r subject) plan(i int) request {
	batch := r.shrink()
	batch.Reason = fmt.Sprint(i) // so that no two are equal
	return post(r.path+"/changes?dry_run=true", batch)
}

func (r subject) diff(i int) request { return get("%s/diff?from=%d&to=%d", r.path, r.first, r.past(i)) }

func (r subject) watch() request {
	return request{method: http.MethodGet, path: r.path + "/watch", endless: true}
}

// faultyBody has as many values as a body may, and two faults in each.
var faultyBody = `{"replace":[` + strings.Repeat("{},", 159_000) + `{}]}`

var longBody = `{"reason":"` + strings.Repeat("x", 8<<20-20) + `"}`

// kinds are the costliest requests. Each returns the i-th of its kind.
var kinds = []struct {
	name    string
	request func(r subject, i int) request
}{
	{"plan", subject.plan},
	{"rollback-plan", func(r subject, i int) request {
		return post(r.path+"/changes?dry_run=true", change.Batch{Rollback: r.second, Reason: fmt.Sprint(i)})
	}},
	{"diff", subject.diff},
	{"lookup", func(r subject, i int) request { return get("%s/lookup?key=k&epoch=%d", r.path, r.past(i)) }},
	{"ranges", func(r subject, i int) request { return get("%s/ranges?epoch=%d", r.path, r.past(i)) }},
	{"snapshot", func(r subject, i int) request { return get("%s/snapshot?epoch=%d", r.path, r.past(i)) }},
	{"watch", func(r subject, _ int) request { return r.watch() }},
	{"tenures", func(r subject, i int) request { return get("%s/tenures?key=%d", r.path, i) }},
	{"backup", func(subject, int) request { return get("backup") }},
	{"body", func(r subject, i int) request {
		return request{method: http.MethodPost, path: r.path + "/changes", body: []string{faultyBody, longBody}[i%2], status: http.StatusUnprocessableEntity}
	}},
}

// storm sends 64 requests at once, and gives up on those that are still running a while after the first is served.
func (s *site) storm(t *testing.T, ith func(i int) request) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*ringtest.Patience)
	defer cancel()
	linger := 200 * time.Millisecond
	if *full {
		linger = 3 * time.Second
	}
	var count tally
	var senders sync.WaitGroup
	windUp := sync.OnceFunc(func() { time.AfterFunc(linger, cancel) })
	for i := range 64 {
		senders.Go(func() {
			// Work that was abandoned just before can make all of them miss their turn.
			for count.served.Load() == 0 && ctx.Err() == nil && !t.Failed() {
				s.send(ctx, t, ith(i), &count)
			}
			windUp()
		})
	}
	senders.Wait()
	t.Logf("peak %d MiB; %s", s.peakMiB(), &count)
	assert.Positive(t, count.served.Load())
	s.requireUnharmed(t)
}

func TestSixtyFourOfTheCostliestRequestsAtOnce(t *testing.T) {
	shapes := []shape{mostRanges}
	if *full {
		shapes = append(shapes, manyNodes, mostReplicas)
	}
	for _, sh := range shapes {
		t.Run(sh.name(), func(t *testing.T) {
			s := open(t)
			r := s.build(sh)
			t.Logf("peak %d MiB while the ring was built", s.peakMiB())
			s.requireUnharmed(t)
			for _, kind := range kinds {
				t.Run(kind.name, func(t *testing.T) {
					s.resetPeak()
					s.storm(t, func(i int) request { return kind.request(r, i) })
				})
			}
		})
	}
}

func TestLargeRingsArePlacedWhileRequestsFillTheQueue(t *testing.T) {
	s := open(t)
	r := s.build(mostRanges)
	join, _ := mostRanges.members("n")
	var placing sync.WaitGroup
	for i := range 4 {
		name := fmt.Sprint("other-", i)
		s.createTokens(name, 1)
		placing.Go(func() {
			_, err := s.admin.Run(t.Context(), name, change.Batch{Join: join})
			assert.NoError(t, err)
		})
	}
	s.storm(t, func(i int) request { return []request{r.plan(i), r.diff(i / 2)}[i%2] })
	placing.Wait()
	t.Logf("peak %d MiB once all are placed", s.peakMiB())
	s.requireUnharmed(t)
}

// A range that moves takes three times the memory of one that does not.
func TestMostRangesMoveWhileRequestsFillTheQueue(t *testing.T) {
	shapes := []shape{manyNodes}
	if *full {
		shapes = []shape{mostRanges, manyNodes, mostReplicas}
	}
	for _, sh := range shapes {
		t.Run(sh.name(), func(t *testing.T) {
			s := open(t)
			r := s.build(sh)
			var moving sync.WaitGroup
			moving.Go(func() {
				_, err := s.admin.Run(t.Context(), sh.name(), r.shrink())
				assert.NoError(t, err)
			})
			defer moving.Wait()
			s.storm(t, r.diff)
			moving.Wait()
			t.Logf("peak %d MiB once all have moved", s.peakMiB())
			s.requireUnharmed(t)
		})
	}
}

func TestReadersWhoLoopOnTenuresStarveNobody(t *testing.T) {
	s := open(t)
	r := s.build(mostRanges)
	ringtest.Create(t, s.admin, "small", ringtest.Timed(0), "a")
	ctx, stop := context.WithCancel(ringtest.Context(t))
	var count tally
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for i := range 300 {
		readers.Go(func() {
			for ctx.Err() == nil {
				s.send(ctx, t, get("%s/tenures?key=%d", r.path, i), &count)
			}
		})
	}
	// For longer than a lease lasts, other rings change and an operator plans.
	for i, began := 0, time.Now(); time.Since(began) < time.Duration(ring.Defaults().LeaseTTL)*3/2; i++ {
		ringtest.Run(t, s.admin, "small", ringtest.Join(fmt.Sprint("n", i)))
		var plans tally
		s.send(ctx, t, post(r.path+"/changes?dry_run=true", change.Batch{Leave: r.ids[:1]}), &plans)
		require.EqualValues(t, 1, plans.served.Load(), "an operator's plan: %s", &plans)
	}
	t.Logf("peak %d MiB; %s", s.peakMiB(), &count)
	assert.Positive(t, count.served.Load())
	s.requireUnharmed(t)
}
