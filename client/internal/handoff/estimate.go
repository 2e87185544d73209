package handoff

import (
	"math"

	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
)

// sampleShare is the part of a copy's spans from which its size is estimated.
const sampleShare = 1.0 / 64

// Sample returns the part of a Copy's spans whose size the driver may ask the source for.
func (j *Job) Sample() ring.Spans { return repair.Prefix(j.Spans, j.Spans.Fraction()*sampleShare) }

// NoteSample takes the bytes that a Copy's source holds in its Sample. Keys are spread
// evenly, so that tells about how much the whole phase will bring.
func (c *Core) NoteSample(j *Job, bytes uint64) {
	if j.Version != c.copyVersion {
		return
	}
	c.sampledBytes += float64(bytes)
	c.sampledSpace += j.Sample().Fraction()
	lacking := 0.0
	for i := range c.incoming {
		if !c.held.Overlaps(c.incoming[i].Span) {
			lacking += c.incoming[i].Fraction()
		}
	}
	c.report.Expected = uint64(min(c.sampledBytes/c.sampledSpace*lacking, math.MaxInt64))
}
