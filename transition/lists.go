package transition

import (
	"slices"

	"github.com/ringward/ringward/ring/change"
)

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func anyIn[T comparable](items []T, set map[T]bool) bool {
	return slices.ContainsFunc(items, func(item T) bool { return set[item] })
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
