package change

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
)

// Reverted says what becomes of a ring when a restore puts another in its place, with
// a phrase for each member that differs. It is empty if the two route keys alike.
func Reverted(displaced, restored *ring.Ring) (phrases []string) {
	for _, before := range displaced.Nodes() {
		after, stays := restored.Node(before.ID)
		if !stays {
			phrases = append(phrases, fmt.Sprintf("%s at %s is no longer a member", before.ID, before.Addr))
			continue
		}
		for _, difference := range Differences(before, after) {
			phrases = append(phrases, before.ID+": "+difference.Text)
		}
	}
	for _, n := range restored.Nodes() {
		if _, wasMember := displaced.Node(n.ID); !wasMember {
			phrases = append(phrases, fmt.Sprintf("%s at %s is a member again", n.ID, n.Addr))
		}
	}
	if displaced.Settings() != restored.Settings() {
		phrases = append(phrases, "settings go back")
	}
	if len(phrases) == 0 && !haveSameOwners(displaced, restored) {
		phrases = append(phrases, "ranges go back to earlier owners")
	}
	return phrases
}

func haveSameOwners(a, b *ring.Ring) bool {
	for ofA, ofB := range a.Zip(b.Ranges()) {
		if !slices.Equal(ofA.Readers(a.Phase()), ofB.Readers(b.Phase())) {
			return false
		}
	}
	return true
}

// FirstFew cuts a long list of phrases short, and ends it with how many are left out.
func FirstFew(phrases []string) []string {
	const shown = 20
	if len(phrases) <= shown {
		return phrases
	}
	return append(slices.Clone(phrases[:shown-1]), fmt.Sprintf("and %d more", len(phrases)-shown+1))
}
