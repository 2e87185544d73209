// Package health has the types that say whether a ring's keys are served, and
// whether nodes can stop. Package transition/availability works them out.
package health

// Report says how much of a ring is served. Its figures are fractions of the hash space.
type Report struct {
	Unavailable float64 `json:"unavailable" doc:"The fraction of the hash space that cannot be read, or cannot be written, now."`
	Degraded    float64 `json:"degraded" doc:"The fraction that has a replica which is down, missing, or has yet to catch up. It includes unavailable."`
	// Availability is for people. Programs go by the figures.
	Availability string    `json:"availability" doc:"Both figures in a sentence."`
	Problems     []Problem `json:"problems,omitempty" doc:"Why degraded is above zero. Those that leave most keys unserved come first."`
}

// Problem is one reason for which keys are unavailable or degraded. A key may have
// several, so the problems' fractions can add up to more than the report's.
type Problem struct {
	Cause       Cause       `json:"cause" enum:"empty,too_few_owners,down,lapsed,wiped,rebuilding,ahead,starting,stopping,new_address,lagging,changing_owner,acquire_fails,catching_up"`
	Nodes       []string    `json:"nodes,omitempty" doc:"The nodes that have the problem."`
	Unavailable float64     `json:"unavailable" doc:"The fraction of the hash space that has this problem and is unavailable."`
	What        string      `json:"what" doc:"What is wrong, in a sentence."`
	Advice      string      `json:"advice" doc:"What to do about it."`
	Errors      []NodeError `json:"errors,omitempty" doc:"What the nodes report, for the first 100 that report anything."`
}

// MaxErrors is of how many nodes a problem has the error.
const MaxErrors = 100

// NodeError is what a node reports of a problem that it has.
type NodeError struct {
	Node  string `json:"node"`
	Error string `json:"error" doc:"For acquire_fails, it names the partitions."`
}

// Cause is a kind of problem.
type Cause string

// The causes.
const (
	Empty         Cause = "empty"          // the ring has no members
	TooFewOwners  Cause = "too_few_owners" // ranges have fewer owners than replicas
	Down          Cause = "down"           // a node holds no lease, or is marked as down
	Lapsed        Cause = "lapsed"         // a node's lease was not renewed in time, and has yet to end
	Wiped         Cause = "wiped"          // a node runs with another disk than its own
	Rebuilding    Cause = "rebuilding"     // a node is copying its ranges to a new disk
	Ahead         Cause = "ahead"          // a node's disk is newer than the restored ring
	Starting      Cause = "starting"       // a node holds a lease, and has acknowledged no epoch
	Stopping      Cause = "stopping"       // a node refuses all requests, and holds its lease until its work has ended
	NewAddress    Cause = "new_address"    // an open change gives a node another address than the one that callers use
	Lagging       Cause = "lagging"        // a node is late to acknowledge a range's version
	ChangingOwner Cause = "changing_owner" // the old owner of an exclusive range is late to let go of it
	AcquireFails  Cause = "acquire_fails"  // the owner of an exclusive range cannot acquire it
	CatchingUp    Cause = "catching_up"    // a node serves, but may lack writes that it missed
)

// Stop names nodes that somebody wants to stop together: by their ids, or as all
// members in a zone.
type Stop struct {
	Nodes []string
	Zone  string
}

// Verdict answers a Stop. It holds for the moment, and reserves nothing.
type Verdict struct {
	Stoppable bool     `json:"stoppable" doc:"Whether the nodes can all stop now, with no key losing its service by that."`
	Nodes     []string `json:"nodes" doc:"The nodes that were asked about, sorted."`
	Needed    float64  `json:"needed" doc:"The fraction of the hash space that cannot do without them."`
	Reasons   []string `json:"reasons,omitempty" doc:"Why they cannot stop, and what to do."`
	Notes     []string `json:"notes,omitempty" doc:"What else to know before stopping them."`
}
