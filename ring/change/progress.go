package change

import "github.com/ringward/ringward/ring"

// Progress is how far an open change has come since it began to move ranges. While
// it is taken back, Done and Left are of that.
type Progress struct {
	Done  float64       `json:"done" doc:"The fraction of the change that is done, from 0 to 1. Within a wave it is an estimate."`
	Bytes uint64        `json:"bytes" doc:"What all nodes together have copied for it."`
	Rate  uint64        `json:"rate" doc:"Bytes a second, of all nodes together. Zero while nothing is copied."`
	Left  ring.Duration `json:"left,omitempty" doc:"An estimate of the time that is left. Absent while there is none."`
	Idle  ring.Duration `json:"idle,omitempty" doc:"How long there has been no progress. Absent unless that is longer than nodes take to report."`
}
