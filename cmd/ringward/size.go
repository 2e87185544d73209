package main

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/ringward/ringward/ringstore"
)

// byteSize is the flag of a quota, such as 8GiB.
type byteSize int64

func (b *byteSize) Type() string   { return "size" }
func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n < ringstore.MinQuota || n > math.MaxInt64 {
		return fmt.Errorf("give a size such as 8GiB, of at least %s", humanize.IBytes(ringstore.MinQuota))
	}
	*b = byteSize(n)
	return nil
}
