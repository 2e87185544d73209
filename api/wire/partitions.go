package wire

import "github.com/ringward/ringward/ring"

// Partitions says which node has which partitions.
type Partitions struct {
	Epoch uint64           `json:"epoch"`
	Count int              `json:"count" doc:"The ring's partitions are numbered from 0 to one less than this."`
	Nodes map[string][]int `json:"nodes" doc:"For each member, in order, the partitions that reads go to it for."`
}

// Partition is one partition, with where its requests go.
type Partition struct {
	Partition int `json:"partition"`
	ring.Span
	Key   string `json:"key" doc:"A key that lies in the partition, and never changes. Put it in the ticket of a request for the partition."`
	Route Route  `json:"route" doc:"That key's route."`
}
