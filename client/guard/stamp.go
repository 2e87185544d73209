package guard

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
)

// Stamp orders the writes to one key, and no two writes have the same. A store
// keeps the value with the higher stamp, for deletes too. The zero Stamp is
// below all others and stands for a key that was never written.
//
// It is three big-endian numbers, so its bytes and its text sort as it does.
type Stamp [24]byte

// NewStamp returns the stamp with these parts, most significant first.
func NewStamp(count, writer, serial uint64) (s Stamp) {
	binary.BigEndian.PutUint64(s[0:], count)
	binary.BigEndian.PutUint64(s[8:], writer)
	binary.BigEndian.PutUint64(s[16:], serial)
	return s
}

// Count returns the stamp's first part.
func (s Stamp) Count() uint64 { return binary.BigEndian.Uint64(s[:]) }

// After reports whether s is the higher stamp.
func (s Stamp) After(other Stamp) bool { return string(s[:]) > string(other[:]) }

// IsZero reports whether s stands for a key that was never written.
func (s Stamp) IsZero() bool { return s == Stamp{} }

func (s Stamp) String() string { return hex.EncodeToString(s[:]) }

// MarshalText writes s as 48 hexadecimal digits.
func (s Stamp) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText reads what MarshalText writes.
func (s *Stamp) UnmarshalText(text []byte) error {
	raw, err := hex.AppendDecode(nil, text)
	if err != nil || len(raw) != len(s) {
		return fmt.Errorf("%.60q is not a stamp of %d hexadecimal digits", text, 2*len(s))
	}
	*s = Stamp(raw)
	return nil
}

// Fence orders the owners of a key on an exclusive ring: each acquisition has a
// higher one than the last. A resource that owners share refuses any fence
// below the highest that it has seen for the key.
type Fence struct {
	// Version is the range's version when it was acquired.
	Version uint64 `json:"version"`
	// Revision is that of the lease under which it was acquired.
	Revision int64 `json:"revision,string"`
}

// Compare returns -1, 0 or +1 as f is below, equal to or above other.
func (f Fence) Compare(other Fence) int {
	return cmp.Or(cmp.Compare(f.Version, other.Version), cmp.Compare(f.Revision, other.Revision))
}

func (f Fence) String() string { return fmt.Sprintf("%d.%d", f.Version, f.Revision) }
