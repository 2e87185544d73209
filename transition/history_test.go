package transition_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

var histories = flag.Int("histories", 120, "how many random histories to run")

// history is a random run of requests, reports and faults. The world checks
// each epoch; this checks plans, repeats, and that everything ends.
type history struct {
	*world
	*rand.Rand
	disks map[string]lease.Claim
}

var fleet = []string{"a", "b", "c", "d", "e", "f", "g"}

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(*histories) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, seed)
			for range 100 {
				h.event()
				if h.IntN(3) > 0 {
					h.rest(h.patience)
				}
			}
			h.heal()
		})
	}
}

func newHistory(t *testing.T, seed uint64) *history {
	rng := rand.New(rand.NewPCG(seed, 0))
	settings := ring.Defaults()
	settings.Handoff = []ring.Handoff{ring.Shared, ring.Exclusive, ring.Timed}[seed%3]
	settings.Placement = []ring.Placement{ring.Balanced, ring.Tokens}[seed/3%2]
	settings.Partitions = 1 + rng.IntN(40)
	settings.VNodes = 1 + rng.IntN(4)
	settings.EvictAfter = ring.Duration(rng.IntN(2)) * ring.Duration(5*time.Minute)
	if settings.Handoff != ring.Exclusive {
		settings.Replicas = 1 + rng.IntN(3)
	}
	h := &history{world: newWorld(t, settings), Rand: rng, disks: map[string]lease.Claim{}}
	if seed/6%2 == 1 {
		inWaves := ring.DefaultPace()
		inWaves.MaxMoving = 0.1 + rng.Float64()/4
		h.edit(func(s *transition.State) { s.Paced.Set = &inWaves })
	}
	for _, id := range fleet {
		h.newDisk(id)
		h.boot(id)
	}
	return h
}

func (h *history) anyNode() string { return fleet[h.IntN(len(fleet))] }

func (h *history) newDisk(id string) {
	h.disks[id] = lease.Claim{Storage: fmt.Sprint("disk", h.Uint32())}
	if h.IntN(6) == 0 {
		h.disks[id] = lease.Claim{Stateless: true}
	}
}

func (h *history) boot(id string) {
	if h.state.Ring.Settings().Leased() {
		h.start(id, h.disks[id])
	}
}

// event makes one random thing happen. The width of each case is how likely it is.
func (h *history) event() {
	id := h.anyNode()
	n := h.IntN(30)
	switch {
	case n < 8:
		h.repeat(h.batch())
	case n < 11:
		h.planAndRun(h.batch())
	case n < 14:
		h.finish()
	case n < 19:
		for _, id := range fleet {
			if h.IntN(8) > 0 {
				h.obey(id)
			}
		}
	case n < 22:
		h.stop(id)
	case n < 26:
		h.boot(id)
	case n < 27:
		h.newDisk(id)
		h.boot(id)
	case n < 28:
		h.abort(h.lastID - h.Uint64N(2))
	default:
		h.wait(time.Duration(h.IntN(12)) * time.Minute)
	}
}

// batch returns a random request, which may well be invalid.
func (h *history) batch() (b change.Batch) {
	member := func() change.Member {
		return change.Member{ID: h.anyNode(), Fields: change.Fields{Addr: fmt.Sprint("host:", 1+h.IntN(2))}}
	}
	for range 1 + h.IntN(2) {
		n := h.IntN(16)
		switch {
		case n < 7:
			b.Join = append(b.Join, member())
		case n < 10:
			b.Leave = append(b.Leave, h.anyNode())
			b.Force = h.IntN(3) == 0
		case n < 11:
			b.Replace = append(b.Replace, change.Replacement{Old: h.anyNode(), New: member()})
			b.Force = h.IntN(3) == 0
		case n < 12:
			b.Update = append(b.Update, change.Member{ID: h.anyNode(), Fields: change.Fields{Weight: new(float64(1 + h.IntN(3))), Zone: new(fmt.Sprint(h.IntN(3)))}})
		case n < 14:
			b.Update = append(b.Update, change.Member{ID: h.anyNode(), Fields: change.Fields{Up: new(h.IntN(2) == 0)}})
		case n < 15:
			b.Replicas = 1 + h.IntN(4)
		default:
			return change.Batch{Rollback: 1 + h.Uint64N(h.state.Ring.Epoch())}
		}
	}
	return b
}

// repeat sends a request twice: the second time must ask for nothing new.
func (h *history) repeat(b change.Batch) {
	first, err := h.submit(b, "operator")
	if err != nil || first.Batch.Empty() || b.Rollback != 0 {
		return
	}
	second, err := h.submit(b, "operator")
	require.NoError(h.t, err, b.Summary())
	require.True(h.t, second.Batch.Empty(), "%s was stored again as %s", b.Summary(), second.Batch.Summary())
	require.Equal(h.t, h.lastID, second.UnderWay)
}

// planAndRun runs a batch with if_epoch, and requires the shares and the movement that its plan gave.
func (h *history) planAndRun(b change.Batch) {
	h.finish()
	spelled, err := h.spell(b)
	if err != nil {
		return
	}
	plan, err := h.state.Plan(spelled)
	if err != nil {
		return
	}
	b.IfEpoch = plan.Epoch
	verdict, err := h.submit(b, "operator")
	if err != nil || verdict.Batch.Empty() {
		return
	}
	id := h.lastID
	h.finish()
	if h.lastID != id {
		return // the ring has asked for a repair, which may have come between the waves
	}
	status := h.ended[id]
	if status.State != change.Done {
		foretold := slices.Contains(plan.Notes, "the change would then fail: "+status.Error)
		require.True(h.t, len(plan.WaitingOn) > 0 || foretold || h.waitsItsTurn(id), "%+v is a clear plan, and the change is %+v; open: %+v", plan, status, h.statuses())
		return
	}
	for _, share := range plan.Nodes {
		require.InDelta(h.t, share.After, h.epochs[status.Epoch].Share(share.ID), 1e-9, "%s: share of %s", b.Summary(), share.ID)
	}
	if !slices.ContainsFunc(b.Replace, change.Replacement.Rebuilds) {
		_, moved := ring.Diff(h.epochs[plan.Epoch].Ranges(), h.epochs[status.Epoch].Ranges())
		require.InDelta(h.t, plan.Moved, moved, 1e-9, b.Summary())
	}
}

func (h *history) waitsItsTurn(id uint64) bool {
	return len(h.state.Open) > 1 && h.state.Open[0].ID < id
}

// heal brings every node back. The transition then ends, by force if a disk was
// lost in cutover, and a change that is still open says what it waits for.
func (h *history) heal() {
	for _, id := range fleet {
		h.boot(id)
	}
	h.finish()
	for range 20 {
		if h.state.Active == nil {
			break
		}
		if h.state.Ring.Phase() == ring.Cutover {
			for _, wait := range h.state.WaitingOn() {
				_, err := h.submit(change.Batch{Leave: []string{wait.Node}, Force: true}, "operator")
				require.NoError(h.t, err)
			}
			h.finish()
			continue
		}
		h.wait(11 * time.Minute)
		h.finish()
	}
	require.Nil(h.t, h.state.Active, "%v", h.state.WaitingOn())
	for _, status := range h.statuses() {
		require.NotEmpty(h.t, status.WaitingOn, status.Summary)
	}
}
