package ring

import (
	"encoding/base64"
	"math/bits"
)

// RangeFinder finds one range in the text form of Ranges, and unpacks no other. It keeps
// its buffers from call to call, so it is not safe for concurrent use.
type RangeFinder struct {
	packed []byte
	ids    [][]byte
}

// Find returns the range that holds a hash, if the text has one. It notices no damage beyond that range.
func (f *RangeFinder) Find(text []byte, hash uint64) (rg Range, found bool, err error) {
	f.packed, err = base64.StdEncoding.AppendDecode(f.packed[:0], text)
	if err != nil {
		return Range{}, false, err
	}
	u := unpacker{rest: f.packed}
	f.ids = f.ids[:0]
	for range u.count(MaxNodes) {
		f.ids = append(f.ids, u.id())
	}
	from := uint64(0)
	for range u.count(MaxRanges) {
		rg.First = from + bits.Reverse64(u.number())
		from = rg.First + bits.Reverse64(u.number())
		rg.Last, rg.Version = from-1, u.number()
		if u.broken || rg.First > hash {
			break
		}
		found = rg.Contains(hash)
		rg.Owners = f.owners(&u, u.number(), found)
		n := u.number()
		rg.Next, rg.Moving = f.owners(&u, max(n, 1)-1, found), n > 0
		if found {
			break
		}
	}
	if u.broken {
		return Range{}, false, errDamagedRanges
	}
	return rg, found, nil
}

// owners reads a list of owners, and returns it only if it is wanted.
func (f *RangeFinder) owners(u *unpacker, count uint64, wanted bool) (ids []string) {
	u.broken = u.broken || count > MaxReplicas
	for range min(count, MaxReplicas) {
		i := u.number()
		u.broken = u.broken || i >= uint64(len(f.ids))
		if wanted && !u.broken {
			ids = append(ids, string(f.ids[i]))
		}
	}
	return ids
}
