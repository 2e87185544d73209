package ring

import (
	"crypto/md5"
	"encoding/binary"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// Hash names the function that gives a key its position. One that is narrower
// than 64 bits is shifted to the top bits.
type Hash string

// XXH64 is the default hash, with seed 0.
const XXH64 Hash = "xxh64"

// RedisSlot is Redis Cluster's slot: on a ring of RedisSlots partitions with
// the hash tag "{}", a key's partition is its slot.
const (
	RedisSlot  Hash = "redis_slot"
	RedisSlots      = 1 << 14
)

// These have the names, the 32 bits and the quirks that twemproxy gives them.
// CRC32a is the IEEE CRC-32, which is also nginx's hash.
const (
	CRC32a     Hash = "crc32a"
	CRC16      Hash = "crc16"
	MD5        Hash = "md5"
	FNV1x32    Hash = "fnv1_32"
	FNV1ax32   Hash = "fnv1a_32"
	FNV1x64    Hash = "fnv1_64"
	FNV1ax64   Hash = "fnv1a_64"
	Murmur     Hash = "murmur"
	OneAtATime Hash = "one_at_a_time"
)

var hashes = []Hash{XXH64, RedisSlot, CRC32a, CRC16, MD5, FNV1x32, FNV1ax32, FNV1x64, FNV1ax64, Murmur, OneAtATime}

// The low 32 bits of a 64-bit FNV depend only on the low 32 of its constants.
const (
	fnv32Basis, fnv32Prime = 0x811c9dc5, 0x01000193
	fnv64Basis, fnv64Prime = 0x84222325, 0x000001b3
)

// sum makes direct calls only: through a function value, the key would escape
// to the heap in every caller, whichever hash its ring has.
func (h Hash) sum(key string) uint64 {
	if key == "" && h != XXH64 {
		return 0 // twemproxy does not hash the empty key; the CRCs give 0 anyway
	}
	var sum uint32
	switch h {
	case RedisSlot:
		sum = crc16(key) % RedisSlots << (32 - 14)
	case CRC32a:
		sum = crc32IEEE(key)
	case CRC16:
		sum = crc16(key)
	case MD5:
		digest := md5.Sum(unsafe.Slice(unsafe.StringData(key), len(key)))
		sum = binary.LittleEndian.Uint32(digest[:])
	case FNV1x32:
		sum = fnv1(key, fnv32Basis, fnv32Prime)
	case FNV1ax32:
		sum = fnv1a(key, fnv32Basis, fnv32Prime)
	case FNV1x64:
		sum = fnv1(key, fnv64Basis, fnv64Prime)
	case FNV1ax64:
		sum = fnv1a(key, fnv64Basis, fnv64Prime)
	case Murmur:
		sum = murmur2(key)
	case OneAtATime:
		sum = oneAtATime(key)
	default:
		return xxhash.Sum64String(key)
	}
	return uint64(sum) << 32
}

// signed widens a byte as twemproxy does on x86, where a C char has a sign.
func signed(b byte) uint32 { return uint32(int8(b)) }

func fnv1(key string, sum, prime uint32) uint32 {
	for i := range len(key) {
		sum = sum*prime ^ signed(key[i])
	}
	return sum
}

func fnv1a(key string, sum, prime uint32) uint32 {
	for i := range len(key) {
		sum = (sum ^ signed(key[i])) * prime
	}
	return sum
}

// murmur2 is MurmurHash2, seeded from the key's length.
func murmur2(key string) uint32 {
	const factor = 0x5bd1e995
	rest := unsafe.Slice(unsafe.StringData(key), len(key))
	sum := 0xdeadbeef*uint32(len(key)) ^ uint32(len(key))
	for ; len(rest) >= 4; rest = rest[4:] {
		word := binary.LittleEndian.Uint32(rest) * factor
		sum = sum*factor ^ (word^word>>24)*factor
	}
	if len(rest) > 0 {
		var tail [4]byte
		copy(tail[:], rest)
		sum = (sum ^ binary.LittleEndian.Uint32(tail[:])) * factor
	}
	sum = (sum ^ sum>>13) * factor
	return sum ^ sum>>15
}

func oneAtATime(key string) (sum uint32) {
	for i := range len(key) {
		sum = (sum + signed(key[i])) * (1<<10 + 1)
		sum ^= sum >> 6
	}
	sum *= 1<<3 + 1
	return (sum ^ sum>>11) * (1<<15 + 1)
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
