package ring

import (
	"errors"
	"fmt"
	"time"
)

// Format is the version of a delta's encoding and checksum.
const Format = 1

// ErrChecksum means that a delta did not give the ring that its maker had.
var ErrChecksum = errors.New("checksum mismatch")

// Delta leads from one epoch to the next. One with no Prev is a snapshot: it
// leads from nothing. Its JSON form is what etcd stores and watchers receive.
type Delta struct {
	Format int       `json:"format"`
	Epoch  uint64    `json:"epoch"`
	Phase  Phase     `json:"phase"`
	Prev   uint64    `json:"prev,omitempty"`
	Time   time.Time `json:"time"`
	// Name and UID are set in snapshots only.
	Name string `json:"name,omitempty"`
	UID  string `json:"uid,omitempty"`
	// Checksum is that of the resulting ring.
	Checksum uint64 `json:"checksum,string"`
	Held     uint64 `json:"held,omitempty"`
	// Settings is nil when they stay as they are.
	Settings *Settings `json:"settings,omitempty"`
	// Nodes are added or replaced, and Gone are removed.
	Nodes []Node   `json:"nodes,omitempty"`
	Gone  []string `json:"gone,omitempty"`
	// Ranges are sorted, and replace whatever they cover.
	Ranges Ranges `json:"ranges,omitempty"`
}

// Snapshot returns the delta that leads from nothing to r.
func (r *Ring) Snapshot() *Delta {
	return &Delta{
		Format: Format, Epoch: r.epoch, Phase: r.phase, Time: r.time, Name: r.name, UID: r.uid, Checksum: r.checksum,
		Held: r.held, Settings: new(r.settings), Nodes: r.Nodes(), Ranges: r.Ranges(),
	}
}

// Draft returns a delta to the next epoch that changes nothing yet.
func (r *Ring) Draft(now time.Time) *Delta {
	return &Delta{Epoch: r.epoch + 1, Prev: r.epoch, Phase: r.phase, Time: now.UTC(), Held: r.held}
}

// Next makes the epoch that a draft describes, and seals the draft with its
// format and checksum.
func (r *Ring) Next(draft *Delta) (*Ring, error) {
	next, err := r.apply(draft)
	if err != nil {
		return nil, fmt.Errorf("epoch %d: %w", draft.Epoch, err)
	}
	draft.Format, draft.Checksum = Format, next.checksum
	return next, nil
}

// Build is Next for a draft snapshot.
func Build(draft *Delta) (*Ring, error) { return new(Ring).Next(draft) }

// Apply returns the epoch that a sealed delta leads to, and verifies it.
func (r *Ring) Apply(d *Delta) (*Ring, error) {
	if d.Format != Format {
		return nil, fmt.Errorf("epoch %d has format %d, and this version of Ringward reads format %d: upgrade it", d.Epoch, d.Format, Format)
	}
	next, err := r.apply(d)
	if err == nil && next.checksum != d.Checksum {
		err = ErrChecksum
	}
	if err != nil {
		return nil, fmt.Errorf("epoch %d: %w", d.Epoch, err)
	}
	return next, nil
}

// Load is Apply for a sealed snapshot.
func Load(snapshot *Delta) (*Ring, error) { return new(Ring).Apply(snapshot) }
