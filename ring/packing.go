package ring

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
)

// Ranges is a list of ranges whose text form is packed, since a delta may hold
// a million. It is base64 of these unsigned varints:
//
//	count of ids; for each: its length, then its bytes
//	count of ranges; for each:
//	    first - (the previous last + 1), bits reversed
//	    last - first + 1, bits reversed, modulo 2^64
//	    version
//	    count of owners; for each: its index among the ids
//	    0 if not moving, else 1 + count of next owners; for each: its index
//
// Reversing the bits makes partition boundaries, which end in zeros, short.
type Ranges []Range

// MarshalText packs the ranges.
func (ranges Ranges) MarshalText() ([]byte, error) {
	var names []byte
	body := make([]byte, 0, ranges.usualPackedSize())
	indexes := map[string]uint64{}
	putIDs := func(count int, ids []string) {
		body = binary.AppendUvarint(body, uint64(count))
		for _, id := range ids {
			i, known := indexes[id]
			if !known {
				i = uint64(len(indexes))
				indexes[id] = i
				names = append(binary.AppendUvarint(names, uint64(len(id))), id...)
			}
			body = binary.AppendUvarint(body, i)
		}
	}
	body = binary.AppendUvarint(body, uint64(len(ranges)))
	from := uint64(0)
	for _, rg := range ranges {
		body = binary.AppendUvarint(body, bits.Reverse64(rg.First-from))
		body = binary.AppendUvarint(body, bits.Reverse64(rg.Last-rg.First+1))
		body = binary.AppendUvarint(body, rg.Version)
		putIDs(len(rg.Owners), rg.Owners)
		if rg.Moving {
			putIDs(len(rg.Next)+1, rg.Next)
		} else {
			putIDs(0, nil)
		}
		from = rg.Last + 1
	}
	packed := slices.Concat(binary.AppendUvarint(nil, uint64(len(indexes))), names, body)
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

// usualPackedSize is enough for most lists, so that a long one is not copied as it grows.
func (ranges Ranges) usualPackedSize() (bytes int) {
	const perRange, perOwner = 18, 2
	for _, rg := range ranges {
		bytes += perRange + perOwner*(len(rg.Owners)+len(rg.Next))
	}
	return bytes
}

// UnmarshalText unpacks the ranges. What it allocates is in proportion to the text.
func (ranges *Ranges) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	u := unpacker{rest: packed}
	u.ids = make([]string, u.count(MaxNodes))
	for i := range u.ids {
		u.ids[i] = string(u.id())
	}
	list := make(Ranges, u.count(MaxRanges))
	from := uint64(0)
	for i := range list {
		rg := &list[i]
		rg.First = from + bits.Reverse64(u.number())
		from = rg.First + bits.Reverse64(u.number())
		rg.Last, rg.Version = from-1, u.number()
		rg.Owners = u.owners(u.count(MaxReplicas))
		if n := u.number(); n > 0 {
			u.broken = u.broken || n > MaxReplicas+1
			rg.Next, rg.Moving = u.owners(int(min(n-1, MaxReplicas))), true
		}
	}
	if u.broken || len(u.rest) > 0 {
		return errDamagedRanges
	}
	*ranges = list
	return nil
}

var errDamagedRanges = errors.New("the packed ranges are cut short or damaged")

// maxPool is the most ids in one array of an unpacker.
const maxPool = 4096

// unpacker reads packed ranges. After the first fault it sets broken and returns
// only zeros, so that its caller need check just once, at the end.
type unpacker struct {
	rest []byte
	ids  []string
	// pool backs many lists of owners, which saves an allocation for each.
	pool   []string
	broken bool
}

func (u *unpacker) number() uint64 {
	n, size := binary.Uvarint(u.rest)
	if u.broken || size <= 0 {
		u.broken = true
		return 0
	}
	u.rest = u.rest[size:]
	return n
}

// count reads a number of things that each take at least one more byte.
func (u *unpacker) count(limit int) int {
	n := u.number()
	if n > uint64(min(limit, len(u.rest))) {
		u.broken = true
		return 0
	}
	return int(n)
}

func (u *unpacker) id() (id []byte) {
	n := u.count(MaxText)
	id, u.rest = u.rest[:n], u.rest[n:]
	return id
}

func (u *unpacker) owners(count int) []string {
	if count == 0 {
		return nil
	}
	if cap(u.pool)-len(u.pool) < count {
		// Growing it would keep every smaller array too, since earlier lists point into them.
		u.pool = make([]string, 0, min(max(2*cap(u.pool), count), maxPool))
	}
	start := len(u.pool)
	for range count {
		i := u.number()
		if u.broken || i >= uint64(len(u.ids)) {
			u.broken = true
			return nil
		}
		u.pool = append(u.pool, u.ids[i])
	}
	return u.pool[start:len(u.pool):len(u.pool)]
}
