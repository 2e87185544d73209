package change

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ringward/ringward/ring"
)

// Progress is how far an open change has come since it began to move ranges. While
// it is taken back, Done and Left are of that.
type Progress struct {
	Done  float64       `json:"done" doc:"The fraction of the change that is done, from 0 to 1. Within a wave it is an estimate."`
	Bytes uint64        `json:"bytes" doc:"What all nodes together have copied for it."`
	Rate  uint64        `json:"rate" doc:"Bytes a second, of all nodes together. Zero while nothing is copied."`
	Left  ring.Duration `json:"left,omitempty" doc:"An estimate of the time that is left. Absent while there is none."`
	Idle  ring.Duration `json:"idle,omitempty" doc:"How long there has been no progress. Absent unless that is longer than nodes take to report."`
	Text  string        `json:"text,omitempty" doc:"The figures in words, for people."`
}

// InWords returns what Text is, such as "41% done, 1.2 GB copied at 50 MB/s, about 35s left".
func (p Progress) InWords() string {
	parts := []string{fmt.Sprintf("%.0f%% done", math.Floor(100*p.Done))}
	switch {
	case p.Rate > 0:
		parts = append(parts, fmt.Sprintf("%s copied at %s/s", humanize.Bytes(p.Bytes), humanize.Bytes(p.Rate)))
	case p.Bytes > 0:
		parts = append(parts, humanize.Bytes(p.Bytes)+" copied")
	}
	if p.Left > 0 {
		parts = append(parts, fmt.Sprintf("about %s left", time.Duration(p.Left)))
	}
	if p.Idle > 0 {
		parts = append(parts, fmt.Sprintf("no progress for %s", time.Duration(p.Idle)))
	}
	return strings.Join(parts, ", ")
}
