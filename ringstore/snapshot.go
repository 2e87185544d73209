package ringstore

import (
	"encoding/json"
	"sync"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/transition"
)

// Snapshot is one ring as etcd held it at some revision: nothing in it is newer
// than anything else. It is never modified.
type Snapshot struct {
	transition.State
	// LastChange is the id of the newest change.
	LastChange uint64
	// Recent are the newest epochs, oldest first. The last is the snapshot's own.
	Recent []*Record
	// Whole is the snapshot's epoch as a delta from nothing.
	Whole *Record

	head head
	// leaseKeys has an entry for each of Leases.
	leaseKeys map[string]leaseKeys
	// The revisions at which the ring was created, and its head and last change written.
	created, headAt, lastAt int64
	superseded              chan struct{}
}

// Superseded is closed once there is a newer snapshot, or the ring is deleted.
func (s *Snapshot) Superseded() <-chan struct{} { return s.superseded }

// head is the value of a ring's head key.
type head struct {
	Epoch uint64 `json:"epoch"`
	transition.Head
	// Run is that of the newest storedEntry.
	Run uint64 `json:"run,omitempty"`
	// Checkpoint is the newest epoch that is stored whole, in Size bytes. Since
	// then, Deltas deltas of Bytes bytes have been stored.
	Checkpoint struct {
		Epoch  uint64 `json:"epoch"`
		Size   int    `json:"size"`
		Deltas int    `json:"deltas"`
		Bytes  int    `json:"bytes"`
	} `json:"checkpoint"`
}

// Record is an epoch in its stored encoding, which all watchers share. Records
// form a chain that each watcher follows at its own pace.
type Record struct {
	Epoch, Checksum uint64
	// Whole says that the record leads from nothing.
	Whole bool
	// Done is closed once Next is known.
	Done chan struct{}
	// Next is nil if the chain ends: the ring was deleted, or had to be read afresh.
	Next *Record

	size   int
	json   func() []byte
	once   sync.Once
	framed []byte
}

// Framed returns the record's JSON as frame wraps it. Only the first call runs frame.
func (r *Record) Framed(frame func(r *Record, json []byte) []byte) []byte {
	r.once.Do(func() { r.framed, r.json = frame(r, r.json()), nil })
	return r.framed
}

func deltaRecord(r *ring.Ring, data []byte) *Record {
	return &Record{Epoch: r.Epoch(), Checksum: r.Checksum(), Done: make(chan struct{}), size: len(data), json: func() []byte { return data }}
}

func wholeRecord(r *ring.Ring) *Record {
	return &Record{Epoch: r.Epoch(), Checksum: r.Checksum(), Whole: true, json: func() []byte {
		data, _ := json.Marshal(r.Snapshot()) // a ring holds no value that JSON cannot
		return data
	}}
}

// withRecord returns recent with one more record, less those too old to be
// worth resuming from.
func withRecord(recent []*Record, r *Record) []*Record {
	const maxRecords, maxBytes = 256, 1 << 20
	keep, bytes := len(recent), 0
	for ; keep > 0 && len(recent)-keep < maxRecords && bytes < maxBytes; keep-- {
		bytes += recent[keep-1].size
	}
	return append(recent[keep:len(recent):len(recent)], r)
}
