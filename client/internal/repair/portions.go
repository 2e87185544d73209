package repair

import "github.com/ringward/ringward/ring"

const (
	// portionBytes is how much of a store one portion should hold.
	portionBytes = 16 << 20
	// MaxSpans is the most spans in one portion, and in one request.
	MaxSpans = 4096
	// maxGrowth is how much wider a portion may be than the one before.
	maxGrowth = 16
	// narrowestPortion keeps a few huge records from shrinking portions to nothing.
	narrowestPortion = 1.0 / (1 << 40)
)

// Portions cuts a comparison into pieces that each take a moment, so that an
// interruption costs little and progress shows. Nobody knows how large a store is, so
// it starts small and learns. The zero value is ready for use.
type Portions struct {
	// width is the fraction of the hash space in the next portion.
	width float64
}

// Next returns the first portion of a set. whole is the fraction of the hash space
// that all sets come from.
func (p *Portions) Next(set ring.Spans, whole float64) ring.Spans {
	if p.width == 0 {
		p.width = max(whole/(maxGrowth*maxGrowth), narrowestPortion)
	}
	return Prefix(set, p.width)
}

// Prefix returns the start of a set, up to a fraction of the hash space and MaxSpans.
// It has at least one hash, unless the set is empty.
func Prefix(set ring.Spans, fraction float64) (portion ring.Spans) {
	left := fraction
	for _, s := range set[:min(len(set), MaxSpans)] {
		if s.Fraction() > left {
			s.Last = s.First + min(uint64(max(left, 0)*(1<<64)), s.Last-s.First)
			return append(portion, s)
		}
		portion = append(portion, s)
		left -= s.Fraction()
	}
	return portion
}

// Learn takes the bytes that a portion turned out to hold.
func (p *Portions) Learn(portion ring.Spans, bytes uint64) {
	fitting := portion.Fraction() * min(portionBytes/float64(bytes+1), maxGrowth)
	if bytes > portionBytes {
		p.width = max(fitting, narrowestPortion)
	} else {
		p.width = max(fitting, p.width)
	}
}
