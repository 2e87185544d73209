package ring

import (
	"encoding/binary"
	"hash/crc32"
	"runtime"
	"unsafe"
)

// Both CRCs take several bytes in one step, which is known as slicing. Table k
// has for each byte the CRC of that byte followed by k zeros. A CRC is linear, so
// that of several bytes is the XOR of one entry from each table. The processor
// reads those at once, where byte by byte each read would wait for the last.
var (
	crc32Tables [8][256]uint32
	crc16Tables [4][256]uint16
)

func init() {
	for b := range 256 {
		sum32, sum16 := crc32Step(0, byte(b)), crc16Step(0, byte(b))
		for k := range crc32Tables {
			crc32Tables[k][b], sum32 = sum32, crc32Step(sum32, 0)
		}
		for k := range crc16Tables {
			crc16Tables[k][b], sum16 = uint16(sum16), crc16Step(sum16, 0)
		}
	}
}

func crc32Step(sum uint32, b byte) uint32 { return sum>>8 ^ crc32.IEEETable[byte(sum)^b] }

// crc32IEEE is crc32.ChecksumIEEE for a string that must stay off the heap.
func crc32IEEE(key string) uint32 {
	// hash/crc32 has fast instructions for whole blocks, from four of them on.
	// It takes up to 15 other bytes one by one, which is most of a usual key.
	const block = 16
	rest, sum := borrowBytes(key), ^uint32(0)
	if len(rest) >= 4*block {
		whole := len(rest) / block * block
		rest, sum = rest[whole:], ^crc32.ChecksumIEEE(rest[:whole])
	}
	t := &crc32Tables
	for ; len(rest) >= 8; rest = rest[8:] {
		x := sum ^ binary.LittleEndian.Uint32(rest)
		last := t[3][rest[4]] ^ t[2][rest[5]] ^ t[1][rest[6]] ^ t[0][rest[7]]
		sum = last ^ t[7][byte(x)] ^ t[6][byte(x>>8)] ^ t[5][byte(x>>16)] ^ t[4][x>>24]
	}
	if len(rest) >= 4 {
		x := sum ^ binary.LittleEndian.Uint32(rest)
		sum = t[3][byte(x)] ^ t[2][byte(x>>8)] ^ t[1][byte(x>>16)] ^ t[0][x>>24]
		rest = rest[4:]
	}
	for _, b := range rest {
		sum = crc32Step(sum, b)
	}
	return ^sum
}

// borrowBytes returns a key's own bytes, out of sight of escape analysis. They
// may only go to a function that neither keeps nor modifies them. hash/crc32 does
// neither, but it calls through a function value, so the compiler would move
// every caller's key to the heap, whichever hash the ring has.
func borrowBytes(key string) []byte {
	address := uintptr(unsafe.Pointer(unsafe.StringData(key)))
	data := *(**byte)(unsafe.Pointer(&address))
	runtime.KeepAlive(key)
	return unsafe.Slice(data, len(key))
}

func crc16Step(sum uint32, b byte) uint32 {
	x := byte(sum>>8) ^ b
	x ^= x >> 4
	return sum<<8 ^ uint32(uint16(x)<<12^uint16(x)<<5^uint16(x))
}

// crc16 has CRC-16/XMODEM in its low half. The high half is what the last two
// bytes shifted out of it: Redis drops that, and twemproxy keeps it. So those two
// are always taken one by one.
func crc16(key string) (sum uint32) {
	t := &crc16Tables
	for ; len(key) >= 4+2; key = key[4:] {
		sum = uint32(t[1][key[2]] ^ t[0][key[3]] ^ t[3][byte(sum>>8)^key[0]] ^ t[2][byte(sum)^key[1]])
	}
	for i := range len(key) {
		sum = crc16Step(sum, key[i])
	}
	return sum
}
