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
	// maxHold is how long a node holds a request, and timeout how long anyone
	// waits for an answer.
	maxHold = 400 * ms
	timeout = 1500 * ms
	// longestDelay bounds how late a message is, and how slow a job.
	longestDelay = 2 * ttl
)

// world is one schedule. Everything in it follows from the seed.
type world struct {
	*rand.Rand
	odds
	// disturbing is true while changes, faults and traffic may start.
	disturbing bool
	now        time.Duration
	// queue is a binary heap, with the earliest event first.
	queue []event
	// events counts all that were ever queued.
	events uint64
	// trace, unless nil, gets a line for each thing that happens.
	trace io.Writer

	settings    ring.Settings
	stateless   bool
	coordinator *coordinator
	processes   []*process // those that run
	machines    []*machine // one for each node id
	disks       []*disk
	callers     []*caller
	keys        []*key
	bad         *badKey       // or nil
	stamps      []guard.Stamp // of each write
	// planned is what the plan of each forced change had at risk, by its id.
	planned map[uint64]ring.Spans
	stats   stats
	repairWorld
	purgeWorld
}

// odds say how likely each fault is. They differ between schedules, since a fault
// that is always frequent hides the bugs that need a quiet moment. The numbers are
// chances in a thousand.
type odds struct {
	// lost, repeated and late befall a message.
	lost, repeated, late int
	// slowWork and failedWork befall a node's job.
	slowWork, failedWork int
	// hangingStore befalls an Export or an Import.
	hangingStore int
	// staleWatch delays an epoch on its way to a node or caller.
	staleWatch int
	// faultAfterEpoch is a fault just after an epoch of a transition.
	faultAfterEpoch int
	// slowRequest delays a node's handler, and slowLeader a commit.
	slowRequest, slowLeader int
	// commonest is the fault that is caused most often.
	commonest fault
	// plannedOnly schedules have planned changes only, and no request may fail.
	plannedOnly bool
}

type stats struct {
	epochs, moves, aborts, forced, reads, writes, acquired, exempt, revoked int
	// unacquired and relocated count the bad keys that were reported, and that another node took.
	unacquired, relocated int
	// stalled and blocked count the reports of a source and of an incoming node that
	// hang, and workedAround the copies that were completed without a stalled source.
	stalled, blocked, workedAround int
	upkeep                         upkeepStats
	repair                         repairStats
	waves                          waveStats
	purge                          purgeStats
}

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
	w.plannedOnly = w.IntN(10) == 0
	if !w.plannedOnly {
		w.odds = odds{
			lost:            pick(w, 0, 10, 60, 150),
			repeated:        pick(w, 0, 30),
			late:            pick(w, 0, 15, 60),
			slowWork:        pick(w, 0, 40, 200),
			failedWork:      pick(w, 0, 50),
			hangingStore:    pick(w, 0, 0, 0, 200),
			staleWatch:      pick(w, 0, 100, 400),
			faultAfterEpoch: pick(w, 0, 100, 300, 600),
			slowRequest:     pick(w, 0, 40, 500),
			slowLeader:      pick(w, 0, 60, 700),
			commonest:       pick(w, faults...),
		}
	}
	s := ring.Defaults()
	s.Partitions = pick(w, 2, 4, 8)
	s.LeaseTTL = ring.Duration(ttl)
	s.PhaseTimeout = ring.Duration(3 * time.Second)
	if w.IntN(6) == 0 {
		s.Placement = ring.Tokens
		s.VNodes = 2
	}
	if w.IntN(5) < 2 {
		s.Handoff = ring.Exclusive
		w.stateless = w.IntN(3) == 0
	} else {
		s.Replicas = pick(w, 1, 2, 3, 3, 3, 4)
	}
	if w.IntN(4) == 0 {
		s.EvictAfter = ring.Duration(300 * ms)
	}
	w.settings = s
	w.log("%s ring, %s, %d replicas, stateless %v, %+v", s.Handoff, s.Placement, s.Replicas, w.stateless, w.odds)
	w.coordinator = newCoordinator(w)
	for range pick(w, 2, maxKeys) {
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

// delay is short, or by chance as long as a phase or a lease.
func (w *world) delay(chanceOfLong int) time.Duration {
	if w.chance(chanceOfLong) {
		return w.upTo(pick(w, 30*ms, 200*ms, longestDelay))
	}
	return w.upTo(4 * ms)
}

func (w *world) workTime() time.Duration { return w.delay(w.slowWork) }

// send carries a message, which may be late or lost.
func (w *world) send(to *process, deliver func()) {
	if !w.chance(w.lost) {
		w.after(w.delay(w.late), to, deliver)
	}
}

// sendAndMayRepeat is send for a message that may also arrive twice.
func (w *world) sendAndMayRepeat(to *process, deliver func()) {
	w.send(to, deliver)
	if w.chance(w.repeated) {
		w.after(w.delay(500), to, deliver)
	}
}

// after queues an event.
func (w *world) after(d time.Duration, on *process, run func()) {
	w.events++
	w.queue = append(w.queue, event{at: w.now + d, order: w.events, on: on, run: run})
	for i := len(w.queue) - 1; i > 0; {
		parent := (i - 1) / 2
		if !w.queue[i].before(&w.queue[parent]) {
			break
		}
		w.queue[i], w.queue[parent] = w.queue[parent], w.queue[i]
		i = parent
	}
}

// pop is written out because container/heap would allocate for each event.
func (w *world) pop() event {
	first := w.queue[0]
	last := len(w.queue) - 1
	w.queue[0] = w.queue[last]
	w.queue = w.queue[:last]
	for i := 0; 2*i+1 < last; {
		child := 2*i + 1
		if child+1 < last && w.queue[child+1].before(&w.queue[child]) {
			child++
		}
		if !w.queue[child].before(&w.queue[i]) {
			break
		}
		w.queue[i], w.queue[child] = w.queue[child], w.queue[i]
		i = child
	}
	return first
}

func (w *world) runFor(d time.Duration) {
	end := w.now + d
	for len(w.queue) > 0 && w.queue[0].at <= end {
		e := w.pop()
		w.now = e.at
		switch {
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
