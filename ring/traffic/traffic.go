// Package traffic is the vocabulary of load: what reporters send, and the sum
// that readers get. The server and its clients share it. It does no I/O.
package traffic

import (
	"time"

	"github.com/ringward/ringward/ring"
)

// Limits on load reports.
const (
	// MaxLoadPartitions is how many partitions one report may name.
	MaxLoadPartitions = 100_000
	// MaxLoadKeys is how many of a report's keys are kept. It is also how many
	// keys, and how many partitions, a Load lists.
	MaxLoadKeys = 32
	// MaxKeyBytes is the most bytes of a key's text that a report may carry.
	MaxKeyBytes = 255
	// MaxRate is the highest rate that a report may state. It keeps every sum finite.
	MaxRate = 1e15
)

// LoadReport is the load that one reporter sees. Its rates are requests per
// second, or any other cost per second. It replaces that reporter's last report.
type LoadReport struct {
	Reporter   string          `json:"reporter" doc:"Who reports: a node's id, or any name that is the same from one report to the next."`
	UID        string          `json:"uid,omitempty" doc:"If given, any other ring of this name refuses the report."`
	Partitions []PartitionRate `json:"partitions,omitempty" doc:"One that is left out has no load. A ring that is not balanced counts in as many equal parts as its partitions setting."`
	Keys       []KeyRate       `json:"keys,omitempty" doc:"The heaviest keys, of which 32 are kept. Their rates are part of their partitions', not added to them."`
	Grain      float64         `json:"grain,omitempty" doc:"If rates are counts of requests over a time, the rate that one request adds: 0.2 for 5 s. It tells chance from change."`
}

// PartitionRate is the load on one partition.
type PartitionRate struct {
	Partition int     `json:"partition"`
	Rate      float64 `json:"rate"`
}

// KeyRate is the load on one key, which is named by its text, its hash or both.
type KeyRate struct {
	Key  string      `json:"key,omitempty"`
	Hash *ring.Token `json:"hash,omitempty" doc:"The key's position, as a lookup gives it. It names a key without revealing it."`
	Rate float64     `json:"rate"`
}

// LoadReceipt answers a report.
type LoadReceipt struct {
	Every ring.Duration `json:"every" doc:"How often to report. A report counts for six such periods."`
}

// Load is the sum of a ring's reports. Each partition's load is charged to the
// nodes that own it in the present epoch.
type Load struct {
	Epoch     uint64         `json:"epoch"`
	BalanceBy ring.BalanceBy `json:"balance_by"`
	Reporters int            `json:"reporters" doc:"How many reports are added up. With none, all rates are 0."`
	Time      time.Time      `json:"time,omitzero" doc:"When the newest report was stored."`
	Rate      float64        `json:"rate" doc:"All load."`
	Imbalance float64        `json:"imbalance" doc:"The highest ratio of a node's rate to its fair share, or to what one owner serves of the hottest partition where that is larger. Above 1.05, a rebalance may help."`
	Balancing string         `json:"balancing,omitempty" doc:"In words, what the coordinator does about the imbalance, or why it waits."`
	Advice    string         `json:"advice,omitempty" doc:"In words, what to do about the keys that are too hot. Absent if none is."`

	Nodes      []NodeLoad     `json:"nodes" doc:"By id."`
	Partitions []HotPartition `json:"partitions" doc:"The hottest first, at most 32."`
	Keys       []HotKey       `json:"keys" doc:"The hottest first, at most 32."`
}

// NodeLoad is the load that a node serves.
type NodeLoad struct {
	ID   string  `json:"id"`
	Rate float64 `json:"rate" doc:"On a shared ring, each owner serves an equal part of a partition's rate. On others, the first owner serves it all."`
	Fair float64 `json:"fair" doc:"The node's share of all load, by weight. On a shared ring, zones and replicas limit it as they do the node's share of the space."`
}

// HotPartition is one of the busiest partitions.
type HotPartition struct {
	Partition int     `json:"partition"`
	Rate      float64 `json:"rate"`
	Owner     string  `json:"owner,omitempty" doc:"The first owner of its first hash."`
}

// HotKey is one of the busiest keys. Keys that share a hash tag count as one.
type HotKey struct {
	Key       string  `json:"key,omitempty" doc:"Only if a reporter chose to send it. It is a user's text."`
	Partial   bool    `json:"partial,omitempty" doc:"The text is not the whole key, as when that is over 255 bytes. Look it up by its hash."`
	Hash      uint64  `json:"hash,string"`
	Partition int     `json:"partition"`
	Rate      float64 `json:"rate"`
	Owner     string  `json:"owner,omitempty"`
	TooHot    bool    `json:"too_hot" doc:"What one owner serves of this key alone exceeds any node's fair share, so moving it would not help."`
}
