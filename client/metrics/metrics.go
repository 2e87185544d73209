// Package metrics is the hook through which a client or a node reports on itself. It
// keeps no figures and links no library: package ringprom is a Hook for Prometheus.
package metrics

import "time"

// Hook is given to client.Config or node.Config. Many may share one.
type Hook interface {
	// Open is called once for each client or node, when it has its ring. gauges may be
	// called at any time and from any goroutine, also after the Recorder is closed.
	Open(source Source, gauges func() Gauges) Recorder
}

// Recorder counts for one client or node.
type Recorder interface {
	// Add is called concurrently and in the path of requests, so it must be quick.
	// Calls that outlast their client may still come after Close.
	Add(counter Counter, amount uint64)
	// Close is called once, when the client or node is closed.
	Close()
}

// Source names a client or a node.
type Source struct {
	Ring string
	// Node is empty for a client that is no node's.
	Node string
}

// Gauges are the state of a client or a node at one moment.
type Gauges struct {
	Epoch uint64
	// OutOfContact is the time since a coordinator was heard from, or zero while connected.
	OutOfContact time.Duration
	// Owned is the share of all hashes, from 0 to 1, for which a node serves reads. An
	// exclusive owner whose lease has run out serves none.
	Owned float64
}

// Counter names something that is counted.
type Counter uint8

// What package call counts, once for each key and node.
const (
	// RefusalsReceived are attempts that had no effect: a node refused them, or they
	// were not sent since the owner was unreachable, down or changing.
	RefusalsReceived Counter = iota
	// UnknownOutcomes are attempts that may or may not have taken effect.
	UnknownOutcomes
	// Retries are attempts that were made again after a failure or a change of route.
	Retries
	// ReadRepairs are the values that reads sent to replicas which had older ones.
	ReadRepairs

	// The rest are counted by nodes.

	// RefusalsSent are the requests that the guard refused.
	RefusalsSent
	// Repairs are the comparisons with another replica that the node has finished.
	Repairs
	// BytesCopiedIn came from other nodes, for moves and for repair.
	BytesCopiedIn
	// BytesCopiedOut went to other nodes, for moves and for repair.
	BytesCopiedOut

	// Counters is how many there are. A later release may have more.
	Counters = iota
)
