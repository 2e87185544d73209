package output

import (
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// Uint shows an epoch, a hash or the id of a change.
func Uint(n uint64) string { return strconv.FormatUint(n, 10) }

// Count shows a number of things, such as "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Percent shows a fraction as the coordinator's own sentences do.
func Percent(fraction float64) string { return change.Percent(fraction) }

// IDs joins ids with commas, and quotes any that could be taken for two.
func IDs(ids []string) string {
	shown := make([]string, len(ids))
	for i, id := range ids {
		if strings.ContainsAny(id, `, "`) {
			id = strconv.Quote(id)
		}
		shown[i] = id
	}
	return strings.Join(shown, ",")
}

// Duration rounds a duration to what a reader cares for.
func Duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return max(d, 0).Round(time.Millisecond).String()
}

// Time shows a time in the user's zone, in a form that --at reads back.
func Time(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }
