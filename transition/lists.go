package transition

import (
	"slices"

	"github.com/ringward/ringward/ring/change"
)

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

func anyIn(ids []string, set map[string]bool) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return set[id] })
}

// filter returns a new list of the items for which keep holds.
func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func countFunc(ids []string, counts func(string) bool) (count int) {
	for _, id := range ids {
		if counts(id) {
			count++
		}
	}
	return count
}

func idsOf(members []change.Member) (ids []string) {
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	return ids
}
