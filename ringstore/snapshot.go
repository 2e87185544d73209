package ringstore

import (
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// Snapshot is one ring as etcd held it at some revision: nothing in it is newer
// than anything else. It has the ring's epoch, open changes and leases, and is never
// modified. What the API calls a snapshot is only the epoch, which is Whole here.
type Snapshot struct {
	transition.State
	// LastChange is the id of the newest change.
	LastChange uint64
	// LastRepair is the latest repair, or zero. One that is running is stored without its progress.
	LastRepair change.Repair
	// Recent are the newest epochs, oldest first. The last is the snapshot's own.
	Recent []*Record
	// Whole is the snapshot's epoch as a delta from nothing.
	Whole *Record

	head head
	// leaseKeys has an entry for each of Leases.
	leaseKeys map[string]leaseKeys
	// A write compares these with etcd, to see whether the snapshot is out of date.
	// They say when the ring was created, and when three of its keys were last written.
	createRevision, headRevision, lastChangeRevision, repairRevision int64

	// joinsOnly is the same pointer in snapshots between which nothing happened but that joins were asked for.
	joinsOnly *byte

	superseded chan struct{}
}

// OnlyAddsJoinsTo reports whether all that is new since an earlier snapshot is open joins.
func (s *Snapshot) OnlyAddsJoinsTo(earlier *Snapshot) bool { return s.joinsOnly == earlier.joinsOnly }

// Superseded is closed once there is a newer snapshot, or the ring is deleted or damaged.
func (s *Snapshot) Superseded() <-chan struct{} { return s.superseded }

func (s *Snapshot) newestRecord() *Record { return s.Recent[len(s.Recent)-1] }

// supersede wakes those who wait on the snapshot, and lets watchers go on to the
// successor's epoch. With a successor that is nil, or was read from scratch,
// they come to the end of their chain.
func (s *Snapshot) supersede(successor *Snapshot) {
	var newest *Record
	if successor != nil {
		newest = successor.newestRecord()
	}
	for record := s.newestRecord(); record != nil && record != newest; record = record.Next {
		close(record.Done)
	}
	close(s.superseded)
}

// head is the value of a ring's head key.
type head struct {
	Epoch uint64 `json:"epoch"`
	transition.Head
	// Run and WaveEpochs are those of the newest storedEntry.
	Run        uint64         `json:"run,omitempty"`
	WaveEpochs uint64         `json:"wave_epochs,omitempty"`
	Checkpoint checkpointInfo `json:"checkpoint"`
}

// checkpointInfo is about the newest epoch that is stored whole.
type checkpointInfo struct {
	Epoch uint64 `json:"epoch"`
	// Size is the checkpoint's, in bytes.
	Size int `json:"size"`
	// Deltas and Bytes count the deltas that were stored after it.
	Deltas int `json:"deltas"`
	Bytes  int `json:"bytes"`
}

// nextIsDue reports whether to store another checkpoint. Checkpoints bound the
// work of reading any epoch, and are spaced so that they do not outweigh the
// deltas by much.
func (c checkpointInfo) nextIsDue() bool {
	const minDeltas, maxDeltas = 32, 256
	deltasAreLarge := c.Bytes >= c.Size/4
	return c.Deltas >= maxDeltas || (c.Deltas >= minDeltas && deltasAreLarge)
}
