//go:build linux || darwin || freebsd

package durable

import (
	"math"
	"syscall"
)

// FreeSpace returns how many bytes can still be written to a directory's disk.
func FreeSpace(dir string) uint64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return math.MaxUint64 // some network file systems do not say
	}
	return uint64(max(disk.Bavail, 0)) * uint64(disk.Bsize) //nolint:unconvert // the types differ by system
}
