package load

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// Limits on what Plans remembers. The oldest plans are forgotten first.
const (
	maxPlans     = 1000
	maxPlanBytes = 32 << 20
)

// Plans remembers the load that the latest plan of each batch was made with.
// Load drifts, and a batch that is then sent with if_epoch must do just what its
// plan said. The zero value is ready, and safe for concurrent use.
type Plans struct {
	mu     sync.Mutex
	recent []plan // oldest first
}

type plan struct {
	key  planKey
	load *transition.PinnedLoad
}

type planKey struct {
	uid       string
	epoch     uint64
	batchHash uint64
	// automatic keeps the leader's plans from standing in for an operator's.
	automatic bool
}

func keyOf(r *ring.Ring, batch change.Batch, by string) planKey {
	// These may be added between a plan and its run. Placement sees none of them.
	batch.IfEpoch = 0
	batch.IfUID = ""
	batch.Within = nil
	batch.RequestID = ""
	batch.Reason = ""
	batch.Force = false
	batch.AcceptLoss = nil
	batch.AcceptDigest = ""
	text, _ := json.Marshal(batch) // it cannot fail, since the batch came as JSON
	return planKey{uid: r.UID(), epoch: r.Epoch(), batchHash: xxhash.Sum64(text), automatic: by == transition.Coordinator}
}

// replaces reports whether an old plan is of no use once there is one with this key.
func (k planKey) replaces(old plan) bool {
	ofEarlierEpoch := old.key.uid == k.uid && old.key.epoch < k.epoch
	return old.key == k || ofEarlierEpoch
}

// Remember keeps the load with which a batch was planned in this epoch. Of who
// planned it, all that counts is whether it is transition.Coordinator.
func (p *Plans) Remember(r *ring.Ring, batch change.Batch, by string, load *transition.PinnedLoad) {
	key := keyOf(r, batch, by)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent = slices.DeleteFunc(p.recent, key.replaces)
	p.recent = slices.Delete(p.recent, 0, len(p.recent)-countWithinLimits(p.recent))
	p.recent = append(p.recent, plan{key: key, load: load})
}

// countWithinLimits returns how many of the newest plans it takes to reach a
// limit, or the number of all if they reach none.
func countWithinLimits(plans []plan) int {
	count, bytes := 0, 0
	for _, p := range slices.Backward(plans) {
		if count >= maxPlans || bytes >= maxPlanBytes {
			break
		}
		count++
		bytes += len(p.load.Rates)
	}
	return count
}

// Recall returns the load that Remember was given, or nil.
func (p *Plans) Recall(r *ring.Ring, batch change.Batch, by string) *transition.PinnedLoad {
	key := keyOf(r, batch, by)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, old := range p.recent {
		if old.key == key {
			return old.load
		}
	}
	return nil
}
