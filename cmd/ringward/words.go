package main

import (
	"strconv"
	"strings"
	"time"
)

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }

func number(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}

// idList joins ids with commas, and quotes any that could be taken for two.
func idList(ids []string) string {
	shown := make([]string, len(ids))
	for i, id := range ids {
		if shown[i] = id; strings.ContainsAny(id, `, "`) {
			shown[i] = strconv.Quote(id)
		}
	}
	return strings.Join(shown, ",")
}

// brief rounds a duration to what a reader cares for.
func brief(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return max(d, 0).Round(time.Millisecond).String()
}

// localTime shows a time in the user's zone, in a form that --at reads back.
func localTime(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }
