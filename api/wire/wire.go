// Package wire holds the REST API's reply types, shared by the server and its
// clients. Requests are the types of ring/change and ring/lease. It knows no
// HTTP framework.
package wire

import (
	"net/http"
	"strconv"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
)

// Limits on one request.
const (
	MaxBody = 8 << 20
	MaxKeys = 10_000
	MaxPage = 1000
	MaxWait = 10 * time.Minute
)

// Ring is a ring without its ranges.
type Ring struct {
	Name  string     `json:"name"`
	UID   string     `json:"uid"`
	Epoch uint64     `json:"epoch"`
	Phase ring.Phase `json:"phase" enum:"announce,transfer,cutover,stable"`
	Time  time.Time  `json:"time" doc:"When the epoch was made."`
	ring.Settings
	// Pace is zero in a past epoch, which does not keep it.
	ring.Pace
	// Report, in a past epoch, goes only by who was up.
	health.Report
	Exceptions
	Nodes           []Node   `json:"nodes"`
	Moving          float64  `json:"moving" doc:"The fraction of the hash space that is changing hands."`
	ShortOfReplicas float64  `json:"short_of_replicas" doc:"The fraction of the hash space that has fewer owners than replicas asks for."`
	Unwritable      float64  `json:"unwritable,omitempty" doc:"On a shared ring: the fraction of the hash space that has too few owners for any write to succeed."`
	Held            uint64   `json:"held,omitempty" doc:"Set while a restored ring moves and drops nothing: the epoch that the backup held."`
	Ahead           []string `json:"ahead,omitempty" doc:"When one held ring is read as it is now: the running nodes that have seen ranges move after the backup."`
	StoreFull       string   `json:"store_full,omitempty" doc:"When one ring is read as it is now: why nothing new can be stored, if that is so."`
}

// Staying returns the members that are not leaving.
func (r Ring) Staying() []ring.Node {
	var staying []ring.Node
	for _, n := range r.Nodes {
		if n.State != ring.Leaving {
			staying = append(staying, n.Node)
		}
	}
	return staying
}

// Node is a member with its share.
type Node struct {
	ring.Node
	Share float64 `json:"share" doc:"The fraction of the hash space of which it holds a replica."`
	// These two are false in a past epoch, which does not keep them.
	Cordoned bool `json:"cordoned,omitempty" doc:"The node gets no new ranges, and is never evicted."`
	Drained  bool `json:"drained,omitempty" doc:"The node is cordoned, and all its ranges have been moved off."`
}

// RingOf describes an epoch. It leaves out Report, which takes more than the epoch.
func RingOf(r *ring.Ring) Ring {
	out := Ring{
		Name: r.Name(), UID: r.UID(), Epoch: r.Epoch(), Phase: r.Phase(), Time: r.Time(), Settings: r.Settings(),
		Nodes: make([]Node, 0, r.NumNodes()), Held: r.Held(),
	}
	for _, n := range r.Nodes() {
		out.Nodes = append(out.Nodes, Node{Node: n, Share: r.Share(n.ID)})
	}
	for rg := range r.All() {
		if rg.Moving {
			out.Moving += rg.Fraction()
		}
		if len(rg.Readers(r.Phase())) < out.Replicas {
			out.ShortOfReplicas += rg.Fraction()
		}
		if !lease.Writable(r, len(rg.Owners)) {
			out.Unwritable += rg.Fraction()
		}
	}
	return out
}

// Rings lists rings by name.
type Rings struct {
	Rings   []Ring        `json:"rings"`
	Damaged []DamagedRing `json:"damaged,omitempty" doc:"Rings that exist, but whose stored keys cannot be read. They are not among rings."`
}

// DamagedRing is a ring that has stopped until it is mended or deleted.
type DamagedRing struct {
	Name  string `json:"name"`
	Error string `json:"error" doc:"The key at fault, and the ways out."`
}

// Ranges are all of an epoch's ranges.
type Ranges struct {
	Epoch  uint64  `json:"epoch"`
	Ranges []Range `json:"ranges"`
}

// Range is one range.
type Range struct {
	ring.Span
	Version uint64   `json:"version"`
	Owners  []string `json:"owners"`
	Next    []string `json:"next,omitzero" doc:"The new owners, only while the range moves."`
}

// RangesOf lists an epoch's ranges.
func RangesOf(r *ring.Ring) Ranges {
	out := Ranges{Epoch: r.Epoch(), Ranges: make([]Range, 0, r.NumRanges())}
	for rg := range r.All() {
		one := Range{Span: rg.Span, Version: rg.Version, Owners: orEmpty(rg.Owners)}
		if rg.Moving {
			one.Next = orEmpty(rg.Next)
		}
		out.Ranges = append(out.Ranges, one)
	}
	return out
}

func orEmpty(ids []string) []string {
	if ids == nil {
		return []string{}
	}
	return ids
}

// Changes lists the open changes and then those that have ended, newest first.
type Changes struct {
	Changes []change.Status `json:"changes"`
}

// Epochs is a page of history, newest first.
type Epochs struct {
	Epochs []change.Entry `json:"epochs"`
	Before uint64         `json:"before,omitempty" doc:"Send as before to get the next page. Absent on the last."`
}

// Diff is what differs between two epochs.
type Diff struct {
	From   uint64         `json:"from"`
	To     uint64         `json:"to"`
	Moved  float64        `json:"moved" doc:"The fraction of all replicas that are on a node which did not have them."`
	Nodes  []change.Share `json:"nodes" doc:"The nodes of either epoch."`
	Joined []string       `json:"joined"`
	Left   []string       `json:"left"`
	Ranges []ring.Move    `json:"ranges"`
}

// Tenures are all the owners that a key has had, newest first, as far back as
// history is kept.
type Tenures struct {
	Hash    uint64          `json:"hash,string"`
	Tenures []change.Tenure `json:"tenures"`
}

// Lease answers a grant or a renewal.
type Lease struct {
	ID       string        `json:"lease"`
	UID      string        `json:"uid"`
	TTL      ring.Duration `json:"ttl" doc:"The lease lasts at least this long from when the request was sent."`
	Revision int64         `json:"revision,string" doc:"Rises with each grant. A fence is (range version, revision)."`
	Tag      string        `json:"tag" doc:"Stands for these duties. Send it as seen with the next renewal."`
	// Unchanged spares an idle node its whole list of ranges on every renewal.
	Unchanged bool `json:"unchanged,omitempty" doc:"The duties are those of the tag sent as seen, so their lists are null."`
	lease.Duties
	Pace ring.Pace `json:"pace" doc:"In every reply. A new pace ends the wait for other duties."`
}

// Problem is an RFC 9457 problem document. It is also the error that clients
// return for any reply that is not a success.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail" doc:"The cause, and the way out."`
	// RetryAfter is the header of that name. It is set if the coordinator was
	// only busy, so that the same request may work after this long.
	RetryAfter time.Duration `json:"-"`
}

// GetHeaders returns the headers that go with the document.
func (p *Problem) GetHeaders() http.Header {
	if p.RetryAfter == 0 {
		return nil
	}
	return http.Header{"Retry-After": {strconv.Itoa(int(p.RetryAfter.Seconds()))}}
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus returns the HTTP status.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType returns the media type of problem documents, whatever was negotiated.
func (p *Problem) ContentType(string) string { return "application/problem+json" }

// Health answers a check that has passed.
type Health struct {
	Status    string `json:"status"`
	Leader    bool   `json:"leader" doc:"Whether this coordinator is the one that drives transitions."`
	StoreFull string `json:"store_full,omitempty" doc:"Why nothing new can be stored, if that is so. Reads and renewals go on."`
}
