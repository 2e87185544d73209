package ring

import (
	"hash/crc32"
	"hash/fnv"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ringHashedBy(t testing.TB, h Hash, tag string) *Ring {
	t.Helper()
	settings := Defaults()
	settings.Hash, settings.HashTag = h, tag
	r, err := New("hashed", "uid", settings, time.Time{})
	require.NoError(t, err)
	return r
}

// Package adopt compares every one of these hashes with twemproxy itself.
func TestHashesMatchTheStandardOnesOnASCII(t *testing.T) {
	const key = "The quick brown fox jumps over the lazy dog"
	f32, f32a, f64, f64a := fnv.New32(), fnv.New32a(), fnv.New64(), fnv.New64a()
	f32.Write([]byte(key))
	f32a.Write([]byte(key))
	f64.Write([]byte(key))
	f64a.Write([]byte(key))
	for h, want := range map[Hash]uint32{
		CRC32a: crc32.ChecksumIEEE([]byte(key)), MD5: 0x9d7d109e, OneAtATime: 0x519e91f5,
		FNV1x32: f32.Sum32(), FNV1ax32: f32a.Sum32(), FNV1x64: uint32(f64.Sum64()), FNV1ax64: uint32(f64a.Sum64()),
	} {
		assert.Equal(t, uint64(want)<<32, h.sum(key), h)
	}
}

func TestCRC32OfEveryLength(t *testing.T) {
	var key []byte
	for i := range 200 {
		assert.Equal(t, crc32.ChecksumIEEE(key), crc32IEEE(string(key)), "%d bytes", i)
		key = append(key, byte(37*i))
	}
}

func TestCRC16OfEveryLength(t *testing.T) {
	var key []byte
	var byteByByte uint32
	for i := range 200 {
		assert.Equal(t, byteByByte, crc16(string(key)), "%d bytes", i)
		key = append(key, byte(37*i+200))
		byteByByte = crc16Step(byteByByte, key[i])
	}
}

func TestAdoptedHashesPutTheEmptyKeyAtZero(t *testing.T) {
	for _, h := range hashes {
		assert.Equal(t, h != XXH64, h.sum("") == 0, h)
	}
}

func TestPartitionIsRedisSlot(t *testing.T) {
	r := ringHashedBy(t, RedisSlot, "{}")
	for _, key := range []string{"123456789", "{123456789}", "a{123456789}{b}"} {
		assert.Equal(t, 12739, Partition(r.Hash(key), RedisSlots), key)
	}
	for key, hashed := range map[string]string{"{{x}}": "{x", "a{}b": "a{}b", "x{}{y}": "x{}{y}", "}a{": "}a{"} {
		assert.Equal(t, RedisSlot.sum(hashed), r.Hash(key), key)
	}
}

func TestNoHashMovesAKeyToTheHeap(t *testing.T) {
	for _, h := range hashes {
		r := ringHashedBy(t, h, "{}")
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			var buffer [32]byte
			key := strconv.AppendInt(append(buffer[:0], "user:"...), 123456, 10)
			r.Owner(string(key))
			r.HashBytes(key)
			r.HashBytes(append(key, ":a-longer-key"...))
		}), h)
	}
}

func BenchmarkOwnerByCRC32(b *testing.B) {
	r := ringHashedBy(b, CRC32a, "")
	for _, length := range []int{8, 16, 32, 128} {
		key := strings.Repeat("k", length)
		b.Run(strconv.Itoa(length), func(b *testing.B) {
			for b.Loop() {
				r.Owner(key)
			}
		})
	}
}
