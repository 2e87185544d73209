package repair

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/ringward/ringward/ring"
)

// Questions, digests, offers and debts come by the thousand, and what they cost is what repair
// costs. So they travel as plain numbers: varints, and eight big-endian bytes for those
// that look random. A list starts with its length.

var errMalformed = errors.New("the repair message is malformed")

// reader reads numbers. Once it has failed, what it reads means nothing.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) varint() uint64 {
	value, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.failed = true
		return 0
	}
	r.data = r.data[size:]
	return value
}

func (r *reader) fixed(size int) (value uint64) {
	if len(r.data) < size {
		r.failed = true
		return 0
	}
	for _, b := range r.data[:size] {
		value = value<<8 | uint64(b)
	}
	r.data = r.data[size:]
	return value
}

// length reads that of a list, which cannot have more items than there are bytes left.
func (r *reader) length() int {
	length := r.varint()
	if r.failed || length > uint64(len(r.data)) {
		r.failed = true
		return 0
	}
	return int(length)
}

func (r *reader) text() string {
	length := r.length()
	text := string(r.data[:length])
	r.data = r.data[length:]
	return text
}

func (r *reader) end() error {
	if r.failed || len(r.data) > 0 {
		return errMalformed
	}
	return nil
}

// appendSpans writes each span as its distance from the one before, and its width.
func appendSpans(data []byte, spans ring.Spans) []byte {
	data = binary.AppendUvarint(data, uint64(len(spans)))
	var last uint64
	for _, s := range spans {
		data = binary.AppendUvarint(data, s.First-last)
		data = binary.AppendUvarint(data, s.Last-s.First)
		last = s.Last
	}
	return data
}

func (r *reader) spans() (spans ring.Spans) {
	var last uint64
	for i := range r.length() {
		distance, width := r.varint(), r.varint()
		touches := i > 0 && distance <= 1
		overflows := distance > math.MaxUint64-last || width > math.MaxUint64-last-distance
		if r.failed || touches || overflows {
			r.failed = true
			return nil
		}
		spans = append(spans, ring.Span{First: last + distance, Last: last + distance + width})
		last += distance + width
	}
	return spans
}

// EncodeQuestions returns the body of a request for digests.
func EncodeQuestions(questions []Question) []byte {
	data := binary.AppendUvarint(nil, uint64(len(questions)))
	for _, q := range questions {
		data = appendSpans(binary.AppendUvarint(data, uint64(q.Parts)), q.Spans)
	}
	return data
}

// DecodeQuestions also returns all the hashes that are asked about.
func DecodeQuestions(data []byte) (questions []Question, spans ring.Spans, err error) {
	r := reader{data: data}
	count := r.length()
	if count == 0 || count > maxQuestions {
		return nil, nil, errMalformed
	}
	for range count {
		parts := r.varint()
		q := Question{Parts: int(parts), Spans: r.spans()}
		if parts == 0 || parts > mostParts || len(q.Spans) == 0 {
			return nil, nil, errMalformed
		}
		questions = append(questions, q)
		spans = append(spans, q.Spans...)
	}
	if !areDisjoint(spans) {
		return nil, nil, errMalformed
	}
	return questions, spans.Union(nil), r.end()
}

// Append adds a digest to the answer to some questions.
func (d Digest) Append(data []byte) []byte {
	data = binary.BigEndian.AppendUint64(data, d.Sum)
	data = binary.BigEndian.AppendUint32(data, d.Unordered)
	return binary.AppendUvarint(data, d.Bytes)
}

// DecodeDigests fails unless there are just that many.
func DecodeDigests(data []byte, count int) ([]Digest, error) {
	r := reader{data: data}
	digests := make([]Digest, count)
	for i := range digests {
		digests[i] = Digest{Sum: r.fixed(8), Unordered: uint32(r.fixed(4)), Bytes: r.varint()}
	}
	return digests, r.end()
}

// Encode returns the answer to a poll.
func (o Offer) Encode() []byte {
	data := binary.BigEndian.AppendUint64(nil, o.Serial)
	data = binary.AppendUvarint(data, o.MergedFor)
	data = binary.AppendUvarint(data, uint64(len(o.Writes)))
	for _, w := range o.Writes {
		data = binary.BigEndian.AppendUint64(data, w.Hash)
		data = binary.BigEndian.AppendUint64(data, w.Mark)
	}
	return appendSpans(appendSpans(data, o.Spans), o.Holds)
}

// DecodeOffer reads what Encode wrote.
func DecodeOffer(data []byte) (Offer, error) {
	r := reader{data: data}
	o := Offer{Serial: r.fixed(8), MergedFor: r.varint()}
	for left := r.length(); left > 0 && !r.failed; left-- {
		o.Writes = append(o.Writes, Write{Hash: r.fixed(8), Mark: r.fixed(8)})
	}
	o.Spans = r.spans()
	o.Holds = r.spans()
	return o, r.end()
}

// EncodeDebts writes each debt as the fellow's id, and spans.
func EncodeDebts(debts []Debt) []byte {
	data := binary.AppendUvarint(nil, uint64(len(debts)))
	for _, debt := range debts {
		data = append(binary.AppendUvarint(data, uint64(len(debt.To))), debt.To...)
		data = appendSpans(data, debt.Spans)
	}
	return data
}

// DecodeDebts reads what EncodeDebts wrote.
func DecodeDebts(data []byte) (debts []Debt, err error) {
	r := reader{data: data}
	for left := r.length(); left > 0 && !r.failed; left-- {
		debts = append(debts, Debt{To: r.text(), Spans: r.spans()})
	}
	if err := r.end(); err != nil {
		return nil, err
	}
	return debts, nil
}
