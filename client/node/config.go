package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/client/metrics"
	"github.com/ringward/ringward/ring"
)

// DefaultMaxRecord is the default of Config.MaxRecord.
const DefaultMaxRecord = 64 << 20

// DefaultCloseTimeout is the default of Config.CloseTimeout. It ends before the 30 s
// after which Kubernetes kills a pod by default.
const DefaultCloseTimeout = 25 * time.Second

const defaultCopies = 4

// Config describes a node. It needs Endpoints, Ring, ID and Addr, and either Dir
// and Store, or Stateless.
type Config struct {
	// Endpoints are the coordinators' URLs, such as "http://127.0.0.1:7400".
	Endpoints []string
	Ring      string
	// Token is a bearer credential, if the coordinators ask for one.
	Token string
	// HTTPClient is for the coordinators' TLS settings. It must have no Timeout.
	HTTPClient *http.Client
	// NoDiscovery keeps to Endpoints, as in client.Config.
	NoDiscovery bool

	// ID names the node for good.
	ID string
	// Addr is where callers reach the node. It may change with a restart.
	Addr string
	// Zone and Weight count only when the node asks to join. After that they are
	// the operator's.
	Zone   string
	Weight float64
	// AwaitJoin keeps the node from asking to join, so that an operator can add
	// it, for example as a replacement.
	AwaitJoin bool

	// Dir keeps the node's identity. It must be on the disk that holds the data,
	// so that the two are only ever lost together.
	Dir string
	// Stateless says that the node keeps nothing across a restart. It has no Dir,
	// and a Store only if it wants planned moves to carry its memory along.
	Stateless bool
	Store     Store
	// Copies is how many copies may run into this node at once. The default is 4.
	// While sources send no data, as many again may run for each owner that a range
	// can do without: twice as many in all, with three replicas.
	Copies int
	// MaxRecord is the most bytes that Request.Commit takes on an exclusive ring,
	// and so that a node reads of a forwarded write. Give every node the same. The
	// default is DefaultMaxRecord.
	MaxRecord int

	// PeerClient calls the other nodes' Peers handlers, with whatever TLS settings
	// or credentials they need. It must have no Timeout.
	PeerClient *http.Client
	// PeerAddr, if set, turns a node's Addr into the address or URL of the HTTP
	// server that has its Peers handler.
	PeerAddr func(addr string) string

	// Acquire is called on an exclusive ring before the node serves what it has
	// come to own. After an error it is called again, and nothing is released.
	// ctx is for this call alone; see Ownership.Context.
	//
	// One call has all that the node gains at once. If it fails, its partitions are
	// tried in ever smaller calls, so that only those at fault go unserved.
	Acquire func(ctx context.Context, owned []Ownership) error
	// Release is called once the requests for what the node no longer owns have
	// finished. In a planned move, the next owner starts only after it returns.
	Release func(lost []Ownership)
	// CallPerPartition gives each partition its own calls of Acquire and Release, so
	// that one which is slow or hangs holds up no other. Hundreds of calls may run at
	// once. Only where there are more partitions than that, and the calls are not quick,
	// does one get several.
	CallPerPartition bool

	// CloseTimeout is how long Close, and the end of Serve, may take. The default is
	// DefaultCloseTimeout.
	CloseTimeout time.Duration

	// SendKeys adds the text of hot keys to the node's load reports, which
	// otherwise carry only hashes. Whoever may read the ring can then read them.
	SendKeys bool

	// Metrics, if set, is told of the node and of its Client.
	Metrics metrics.Hook
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Store is the application's data, as a handoff needs it. A key belongs to a
// span by its hash, which Request.Hash gives.
//
// The methods run beside requests and each other, but Delete never runs beside
// anything else on the same keys. They must return soon after ctx ends, and must
// have stopped changing data when they return. After an error they are retried.
type Store interface {
	// Export writes every record in the spans with its stamp, deletes included, in
	// a format of the store's choosing. It need not be a snapshot, but must miss no
	// write that finished before the call.
	Export(ctx context.Context, spans ring.Spans, w io.Writer) error
	// Import reads to the end what Export wrote or Request.Commit was given, keeps
	// each record whose stamp is higher than the one stored, and returns once that
	// is durable. Comparing and storing must be one atomic step.
	Import(ctx context.Context, r io.Reader) error
	// Delete durably removes all that is in the spans, stamps too. It clears the
	// ranges that come in and drops those that have gone. See Progress.
	Delete(ctx context.Context, spans ring.Spans) error
}

// prepare checks the config and fills its defaults in. It also puts Endpoints in
// the form in which the client names them.
func (c *Config) prepare() error {
	switch {
	case c.Stateless && c.Dir != "":
		return errors.New("a Stateless node has no Dir: set one or the other")
	case !c.Stateless && (c.Dir == "" || c.Store == nil):
		return errors.New("a node needs a Store and a Dir on the disk that holds its data, or Stateless if it keeps none")
	case c.Copies < 0:
		return errors.New("the limit on Copies must not be negative")
	case c.MaxRecord < 0:
		return errors.New("MaxRecord must not be negative")
	case c.CloseTimeout < 0:
		return errors.New("CloseTimeout must not be negative")
	}
	c.CloseTimeout = cmp.Or(c.CloseTimeout, DefaultCloseTimeout)
	c.Copies = cmp.Or(c.Copies, defaultCopies)
	c.MaxRecord = cmp.Or(c.MaxRecord, DefaultMaxRecord)
	endpoints, err := rest.Endpoints(c.Endpoints)
	c.Endpoints = endpoints
	self := ring.Node{ID: c.ID, Addr: c.Addr, Zone: c.Zone, Weight: cmp.Or(c.Weight, 1), State: ring.Active}
	return errors.Join(err, ring.CheckName(c.Ring), self.Validate())
}

// checkAgainst says why the node cannot run on a ring.
func (c *Config) checkAgainst(r *ring.Ring) error {
	// As at the coordinator, an address that the ring already has is not checked.
	if self, _ := r.Node(c.ID); self.Addr != c.Addr {
		if err := ring.CheckAddr(c.Addr); err != nil {
			return err
		}
	}
	handoff := r.Settings().Handoff
	if handoff == ring.Timed {
		return fmt.Errorf("ring %s is timed, so its nodes run none of this: join them with ringward join", c.Ring)
	}
	if handoff != ring.Exclusive && (c.Acquire != nil || c.Release != nil) {
		return fmt.Errorf("ring %s is %s, so no key has a single owner: Acquire and Release need handoff exclusive", c.Ring, handoff)
	}
	return nil
}
