//go:build !(linux || darwin || freebsd)

package durable

import "math"

// FreeSpace is not known on this system.
func FreeSpace(string) uint64 { return math.MaxUint64 }
