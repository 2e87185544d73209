package ring

import (
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Hash names the function that gives a key its position. One that is narrower
// than 64 bits is shifted to the top bits.
type Hash string

// XXH64, with seed 0, is the default hash.
const XXH64 Hash = "xxh64"

var hashes = []Hash{XXH64}

func (h Hash) sum(key string) uint64 {
	return xxhash.Sum64String(key)
}

// tagged returns the part of a key that is hashed: what lies between the first
// opening character of the tag and the next closing one, or else all of it.
func tagged(key, tag string) string {
	if tag == "" {
		return key
	}
	if _, rest, ok := strings.Cut(key, tag[:1]); ok {
		if end := strings.IndexByte(rest, tag[1]); end > 0 {
			return rest[:end]
		}
	}
	return key
}
