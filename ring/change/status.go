package change

import (
	"fmt"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
)

// State is how far a change has come.
type State string

// The states of a change.
const (
	Pending State = "pending"
	Running State = "running"
	Done    State = "done"
	Aborted State = "aborted"
	Failed  State = "failed"
)

// Ended reports whether nothing more will happen to a change.
func (s State) Ended() bool { return s != Pending && s != Running }

// Cause says who asked for what, and why.
type Cause struct {
	ID        uint64 `json:"id,string"`
	Summary   string `json:"summary"`
	By        string `json:"by,omitempty" doc:"Who asked."`
	Reason    string `json:"reason,omitempty"`
	RequestID string `json:"request_id,omitempty" doc:"As the batch gave it."`
}

// Status is a change as its caller sees it.
type Status struct {
	Cause
	State      State      `json:"state" enum:"pending,running,done,aborted,failed"`
	Phase      ring.Phase `json:"phase,omitempty" doc:"The transition's phase, while a wave of the change runs."`
	Progress   *Progress  `json:"progress,omitempty" doc:"How far an open change has come, from its first wave on."`
	WaitingOn  []Wait     `json:"waiting_on"`
	Final      bool       `json:"final,omitempty" doc:"The change is in the cutover of its last wave, and can no longer be aborted."`
	HeldUp     *HeldUp    `json:"held_up,omitempty" doc:"Present while an open change needs attention: it waits for a member that is down, or has made no progress for 20 s."`
	Error      string     `json:"error,omitempty" doc:"Why the change was aborted or failed."`
	TakingBack string     `json:"taking_back,omitempty" doc:"Why the change will not be carried out, while its finished waves are being taken back."`
	Epoch      uint64     `json:"epoch,omitempty" doc:"The epoch in which the change ended."`
	Asked      time.Time  `json:"asked"`
	Ended      time.Time  `json:"ended,omitzero"`
}

// Wait is something that holds a change up.
type Wait struct {
	Node   string    `json:"node,omitempty"`
	Why    string    `json:"why" doc:"A whole sentence, which names the node."`
	Until  time.Time `json:"until,omitzero" doc:"When the wait will end, if that is known."`
	Behind uint64    `json:"behind,string,omitempty" doc:"The change that comes first, if this one only waits its turn."`
}

// HeldUp is the worst of the waits of a change that needs attention.
type HeldUp struct {
	Title string `json:"title" doc:"Where the change stands, such as Cannot start or Held up in transfer."`
	Wait
	For ring.Duration `json:"for,omitempty" doc:"How long there has been no progress. Absent while that is too short to tell."`
}

// HeldBack says why some members that are down are not failed over or evicted.
type HeldBack struct {
	Nodes []string `json:"nodes"`
	Why   string   `json:"why" doc:"The reason, and what an operator can do."`
}

// Entry is what a ring's history says of one epoch.
type Entry struct {
	Epoch   uint64     `json:"epoch"`
	Phase   ring.Phase `json:"phase"`
	Time    time.Time  `json:"time"`
	Summary string     `json:"summary"`
	Changes []Cause    `json:"changes,omitempty" doc:"The changes that made the epoch; at most 20."`
	Nodes   []string   `json:"nodes,omitempty" doc:"The nodes that they name, or that went up or down."`
	Began   uint64     `json:"began,omitempty" doc:"The announce epoch of the transition that this epoch is a phase of."`
	Moved   float64    `json:"moved,omitempty" doc:"The fraction of all replicas that the transition copies. In the epoch that ends a change, that of all its waves."`
	Took    Took       `json:"took,omitzero" doc:"How long the transition's earlier phases lasted. In the epoch that ends a change, those of all its waves."`
	Aborted string     `json:"aborted,omitempty" doc:"Why the transition was undone."`

	Wave       int  `json:"wave,omitempty" doc:"Which wave of its changes the transition is, from 1. Absent if they take only one."`
	Unfinished bool `json:"unfinished,omitempty" doc:"The epoch ends a wave, and its changes go on."`

	// What and Stage are not stored. InWords adds them to a reply.
	What  string `json:"what,omitempty" doc:"The summary, and why the transition was undone if it was."`
	Stage string `json:"stage,omitempty" doc:"Present if the epoch is a step of changes that had not ended: its phase, and its wave."`
}

// InWords returns the entry with What and Stage.
func (e Entry) InWords() Entry {
	e.What = e.Summary
	if !strings.Contains(e.Summary, e.Aborted) {
		e.What += " (undone: " + e.Aborted + ")"
	}
	switch {
	case e.Midway() && e.Wave != 0:
		e.Stage = fmt.Sprintf("%s, wave %d", e.Phase, e.Wave)
	case e.Midway():
		e.Stage = string(e.Phase)
	}
	return e
}

// Midway reports whether the epoch is a step of changes that had not ended.
func (e *Entry) Midway() bool { return e.Began != 0 && e.Phase != ring.Stable || e.Unfinished }

// Took is the length of each phase.
type Took struct {
	Announce ring.Duration `json:"announce,omitempty"`
	Transfer ring.Duration `json:"transfer,omitempty"`
	Cutover  ring.Duration `json:"cutover,omitempty"`
}

// Plus adds up two waves, phase by phase.
func (t Took) Plus(other Took) Took {
	return Took{Announce: t.Announce + other.Announce, Transfer: t.Transfer + other.Transfer, Cutover: t.Cutover + other.Cutover}
}

// Tenure is a stretch of epochs in which a key was read from the same owners.
type Tenure struct {
	Owners  []string  `json:"owners"`
	Epoch   uint64    `json:"epoch" doc:"The first epoch of the stretch, or the oldest that is kept."`
	Since   time.Time `json:"since"`
	AtLeast bool      `json:"at_least,omitempty" doc:"The history that is kept begins here, so the stretch may have begun earlier."`
}

// Filter picks entries of a ring's history. A zero field picks all.
type Filter struct {
	Before       uint64 // only earlier epochs
	Limit        int    // the most entries
	Node         string // only entries that name this node
	Since, Until time.Time
	Settled      bool // one entry for a whole change: its last
}
