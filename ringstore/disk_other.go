//go:build !(linux || darwin || freebsd)

package ringstore

import "math"

// diskFree is not known on this system.
func diskFree(string) uint64 { return math.MaxUint64 }
