package change

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/ringward/ringward/ring"
)

// MaxListedLoss is the most ranges at risk that a client is expected to send back
// as AcceptLoss. A ring can have half a million at risk, which would not fit in a
// request, so a plan with more also has an AtRiskDigest.
const MaxListedLoss = 10_000

// AcceptRiskOf ties a forced batch to its plan, so that it may lose no data
// outside the ranges that the plan has at risk.
func (b *Batch) AcceptRiskOf(plan Plan) {
	b.AcceptDigest = plan.AtRiskDigest
	b.AcceptLoss = nil
	if plan.AtRiskDigest == "" {
		b.AcceptLoss = SpansOf(plan.AtRisk)
	}
}

// SpansOf returns the hashes that some assignments cover. It is never nil, so
// that as a batch's AcceptLoss an empty result accepts no loss.
func SpansOf(assignments []Assignment) ring.Spans {
	spans := make(ring.Spans, len(assignments))
	for i, a := range assignments {
		spans[i] = a.Span
	}
	return append(ring.Spans{}, spans.Union(nil)...)
}

// DigestOf returns a short text that stands for the hashes that some assignments
// cover, whoever owns them and however they are cut into ranges.
func DigestOf(assignments []Assignment) string {
	var ends []byte
	for _, span := range SpansOf(assignments) {
		ends = binary.BigEndian.AppendUint64(ends, span.First)
		ends = binary.BigEndian.AppendUint64(ends, span.Last)
	}
	digest := sha256.Sum256(ends)
	return hex.EncodeToString(digest[:])
}
