// Package sim runs the real state machine, node core and caller core against
// each other on a simulated clock and network, under faults, and checks the
// guarantees. It models only what does I/O: etcd, disks and the wire.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

const (
	ms  = time.Millisecond
	ttl = time.Second
	// patience is how long a node holds a request, and timeout how long anyone
	// waits for an answer.
	patience = 400 * ms
	timeout  = 1500 * ms
)

// world is one schedule. Everything in it follows from the seed.
type world struct {
	*rand.Rand
	weather
	stormy bool
	now    time.Duration
	queue  []event
	events uint64
	trace  io.Writer

	settings    ring.Settings
	stateless   bool
	coordinator *coordinator
	processes   []*process // those that run
	machines    []*machine // one for each node id
	disks       []*disk
	callers     []*caller
	keys        []*key
	stamps      []guard.Stamp // of each write
	// planned is what the plan of each forced change had at risk, by its id.
	planned map[uint64]ring.Spans
	stats   stats
}

// weather differs between schedules, since a fault that is always frequent hides
// the bugs that need a quiet moment. Its fields are chances in a thousand.
type weather struct {
	lost, repeated, late, slowWork, failedWork, staleWatch, ambush int
	slowRequest, slowLeader                                        int
	// favourite is the fault that strikes most.
	favourite fault
	// calm schedules have planned changes only, and no request may fail.
	calm bool
}

type stats struct{ epochs, moves, aborts, forced, reads, writes, acquired, exempt, revoked int }

// violation is the panic that ends a schedule.
type violation string

type event struct {
	at    time.Duration
	order uint64
	// on, unless nil, is the process whose death cancels the event, and whose
	// pause delays it.
	on  *process
	run func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

func newWorld(seed uint64, trace io.Writer) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), trace: trace, queue: make([]event, 0, 128)}
	if w.calm = w.IntN(10) == 0; !w.calm {
		w.weather = weather{
			lost: pick(w, 0, 10, 60, 150), repeated: pick(w, 0, 30), late: pick(w, 0, 15, 60), slowWork: pick(w, 0, 40, 200),
			failedWork: pick(w, 0, 50), staleWatch: pick(w, 0, 100, 400), ambush: pick(w, 0, 100, 300, 600),
			slowRequest: pick(w, 0, 40, 500), slowLeader: pick(w, 0, 60, 700), favourite: pick(w, faults...),
		}
	}
	s := ring.Defaults()
	s.Partitions, s.LeaseTTL, s.PhaseTimeout = pick(w, 2, 4, 8), ring.Duration(ttl), ring.Duration(3*time.Second)
	if w.IntN(6) == 0 {
		s.Placement, s.VNodes = ring.Tokens, 2
	}
	if w.IntN(5) < 2 {
		s.Handoff, w.stateless = ring.Exclusive, w.IntN(3) == 0
	} else {
		s.Replicas = pick(w, 1, 2, 3, 3, 3, 4)
	}
	if w.IntN(8) == 0 {
		s.EvictAfter = ring.Duration(300 * ms)
	}
	w.settings = s
	w.log("%s ring, %s, %d replicas, stateless %v, %+v", s.Handoff, s.Placement, s.Replicas, w.stateless, w.weather)
	w.coordinator = newCoordinator(w)
	for range pick(w, 2, 4) {
		name := strconv.Itoa(w.IntN(1000)) + "/" + strconv.Itoa(len(w.keys))
		w.keys = append(w.keys, &key{name: name, index: len(w.keys), hash: w.ring().Hash(name)})
	}
	return w
}

func (w *world) ring() *ring.Ring { return w.coordinator.state.Ring }
func (w *world) exclusive() bool  { return w.settings.Handoff == ring.Exclusive }

func pick[T any](w *world, options ...T) T { return options[w.IntN(len(options))] }

func (w *world) chance(perThousand int) bool { return perThousand > 0 && w.IntN(1000) < perThousand }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) + 1 }

// delay is short, or at some chance as long as a phase or a lease.
func (w *world) delay(long int) time.Duration {
	if w.chance(long) {
		return w.upTo(pick(w, 30*ms, 200*ms, 2*ttl))
	}
	return w.upTo(4 * ms)
}

func (w *world) work() time.Duration { return w.delay(w.slowWork) }

// send carries a message, which may be late or lost.
func (w *world) send(to *process, deliver func()) {
	if !w.chance(w.lost) {
		w.after(w.delay(w.late), to, deliver)
	}
}

// resend is send for a message that may also arrive twice.
func (w *world) resend(to *process, deliver func()) {
	if w.send(to, deliver); w.chance(w.repeated) {
		w.after(w.delay(500), to, deliver)
	}
}

func (w *world) after(d time.Duration, on *process, run func()) {
	w.events++
	w.queue = append(w.queue, event{w.now + d, w.events, on, run})
	for i := len(w.queue) - 1; i > 0 && w.queue[i].before(&w.queue[(i-1)/2]); i = (i - 1) / 2 {
		w.queue[i], w.queue[(i-1)/2] = w.queue[(i-1)/2], w.queue[i]
	}
}

// pop is written out because container/heap would allocate for each event.
func (w *world) pop() event {
	first, last := w.queue[0], len(w.queue)-1
	w.queue[0] = w.queue[last]
	w.queue = w.queue[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && w.queue[child+1].before(&w.queue[child]) {
			child++
		}
		if !w.queue[child].before(&w.queue[i]) {
			break
		}
		w.queue[i], w.queue[child] = w.queue[child], w.queue[i]
	}
	return first
}

func (w *world) runFor(d time.Duration) {
	end := w.now + d
	for len(w.queue) > 0 && w.queue[0].at <= end {
		e := w.pop()
		switch w.now = e.at; {
		case e.on == nil:
			e.run()
		case e.on.dead:
		case e.on.pausedUntil > w.now:
			w.after(e.on.pausedUntil-w.now+w.upTo(ms), e.on, e.run)
		default:
			e.run()
		}
	}
	w.now = end
}

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%9.3f  %s\n", float64(w.now)/float64(ms), fmt.Sprintf(format, args...))
	}
}

func (w *world) fail(format string, args ...any) {
	w.log(format, args...)
	panic(violation(fmt.Sprintf(format, args...)))
}
