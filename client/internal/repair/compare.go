package repair

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

const (
	// SmallestLeaf is the size below which records cost less than their digests would.
	SmallestLeaf = 512
	// leafOfSingleHashes is larger, since hashes that were remembered mostly do differ.
	leafOfSingleHashes = 16 << 10
	fewestParts        = 4
	mostParts          = 16
	// maxQuestions is the most in one request.
	maxQuestions = 256
)

// Question asks for the digests of the parts of some spans.
type Question struct {
	Spans ring.Spans
	Parts int

	// bytes is what the source was last seen to hold there, and unshrunk how many
	// splits in a row have left all of that in one part.
	bytes    uint64
	unshrunk int
	// recheck, unless nil, is what differed there before it was merged.
	recheck *difference
}

// Groups returns what some questions ask about: one digest is due for each group.
func Groups(questions []Question) (groups []ring.Spans) {
	for _, q := range questions {
		groups = append(groups, split(q.Spans, q.Parts)...)
	}
	return groups
}

type difference struct {
	spans        ring.Spans
	mine, theirs Digest
}

// Step is what a Comparison needs next. With neither field set, it has ended.
type Step struct {
	// Ask is to be put to both replicas, and their digests given to Answer.
	Ask []Question
	// Merge is to be copied from the source.
	Merge ring.Spans
}

// Outcome is what a Comparison found.
type Outcome struct {
	// Bytes is how much the source holds in the spans that were compared.
	Bytes uint64
	// Differed covers the spans in which the replicas had different records.
	Differed ring.Spans
	// Unmended, after a check, are the spans that differed just the same after a merge.
	Unmended ring.Spans
}

// Comparison brings a replica all that a source holds in some spans, and copies little
// else. Spans whose digests differ are split until they are small, and then merged.
// It goes depth first, so its memory does not grow with the store.
type Comparison struct {
	Outcome
	// LeafBytes returns the size at which spans are merged, and not split again.
	LeafBytes func() uint64

	checking bool
	// rest has yet to be cut into portions.
	rest     ring.Spans
	whole    float64
	portions Portions
	// toAsk is a stack, and asked are the questions of the last Step.
	toAsk, asked []Question
	toMerge      []difference
}

func newComparison() *Comparison {
	return &Comparison{LeafBytes: func() uint64 { return SmallestLeaf }}
}

// Compare returns the comparison of spans of any size.
func Compare(spans ring.Spans) *Comparison {
	c := newComparison()
	c.rest = spans
	c.whole = spans.Fraction()
	return c
}

// ComparePortion returns the comparison of what Portions.Next has returned.
func ComparePortion(portion ring.Spans) *Comparison {
	c := newComparison()
	c.toAsk = []Question{{Spans: portion, Parts: 1}}
	return c
}

// CheckPortion is ComparePortion for replicas that have merged from each other. It
// finds what merging cannot mend, such as two values under one stamp.
func CheckPortion(portion ring.Spans) *Comparison {
	c := ComparePortion(portion)
	c.checking = true
	return c
}

// Next returns the next step. Call it again only once that has succeeded.
func (c *Comparison) Next() Step {
	if len(c.toAsk) == 0 && len(c.rest) > 0 {
		portion := c.portions.Next(c.rest, c.whole)
		c.rest = c.rest.Without(portion)
		c.toAsk = []Question{{Spans: portion, Parts: 1}}
	}
	if len(c.toMerge) >= MaxSpans || len(c.toMerge) > 0 && len(c.toAsk) == 0 {
		return Step{Merge: c.takeMerges()}
	}
	count := min(len(c.toAsk), maxQuestions)
	c.asked = slices.Clone(c.toAsk[len(c.toAsk)-count:])
	c.toAsk = c.toAsk[:len(c.toAsk)-count]
	return Step{Ask: c.asked}
}

func (c *Comparison) takeMerges() (spans ring.Spans) {
	for _, d := range c.toMerge {
		spans = append(spans, d.spans...)
		if c.checking {
			c.toAsk = append(c.toAsk, Question{Spans: d.spans, Parts: 1, recheck: &d})
		}
	}
	c.toMerge = nil
	return spans.Union(nil)
}

// Answer takes each replica's digests for the Groups of the last Step.
func (c *Comparison) Answer(mine, theirs []Digest) {
	var differed, unmended ring.Spans
	for _, q := range c.asked {
		for _, group := range split(q.Spans, q.Parts) {
			d := difference{group, mine[0], theirs[0]}
			mine, theirs = mine[1:], theirs[1:]
			if q.recheck != nil {
				if d.sameAs(q.recheck) {
					unmended = append(unmended, group...)
				}
				continue
			}
			if q.Parts == 1 {
				c.Bytes += d.theirs.Bytes
				c.portions.Learn(group, max(d.mine.Bytes, d.theirs.Bytes))
			}
			isLeaf := c.pursue(q, d)
			if isLeaf && !d.mine.looksReordered(d.theirs) {
				differed = append(differed, group...)
			}
		}
	}
	c.Differed = Coarsen(c.Differed.Union(differed), MaxSpans)
	c.Unmended = Coarsen(c.Unmended.Union(unmended), MaxSpans)
}

func (d difference) sameAs(earlier *difference) bool {
	return d.mine.looksReordered(earlier.mine) && d.theirs.looksReordered(earlier.theirs)
}

// pursue arranges what follows from one part of a question. It reports whether the
// part differs, and is split no further.
func (c *Comparison) pursue(q Question, d difference) (isLeaf bool) {
	if d.mine == d.theirs || c.checking && d.mine.looksReordered(d.theirs) {
		return false
	}
	next := Question{Spans: d.spans, bytes: d.theirs.Bytes}
	if next.bytes == q.bytes {
		next.unshrunk = q.unshrunk + 1
	}
	next.Parts = c.partsFor(d)
	// Such a part is most likely one large record.
	resistsSplitting := next.unshrunk >= 2
	if next.Parts > 1 && !resistsSplitting {
		c.toAsk = append(c.toAsk, next)
		return false
	}
	if d.theirs != (Digest{}) || c.checking {
		c.toMerge = append(c.toMerge, d)
	}
	return true
}

// partsFor returns 1 where splitting would spare little of the copy.
func (c *Comparison) partsFor(d difference) int {
	mostIsMissing := d.mine.Bytes < d.theirs.Bytes/4
	if mostIsMissing || d.theirs.Bytes <= SmallestLeaf || d.mine.looksReordered(d.theirs) {
		return 1
	}
	leaf := c.LeafBytes()
	if onlySingleHashes(d.spans) {
		if len(d.spans) == 1 {
			return 1
		}
		leaf = max(leaf, leafOfSingleHashes)
	}
	if d.theirs.Bytes <= leaf {
		return 1
	}
	return int(min(max(d.theirs.Bytes/leaf+1, fewestParts), mostParts))
}
