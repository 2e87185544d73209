package adopt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// poolChoice says which of a file's upstreams or pools is meant.
type poolChoice struct {
	// pool is the name that the user gave, if any.
	pool string
	// ring is the ring's name in an export, and stands in for a missing pool. An
	// export must not simply take a file's only pool, which may be another fleet's.
	ring string
}

// indexIn returns the index of the name that is meant. kind is "upstream" or "pool".
func (c poolChoice) indexIn(kind string, names []string) (int, error) {
	name := cmp.Or(c.pool, c.ring)
	i := slices.Index(names, name)
	switch {
	case len(names) == 0:
		return 0, fmt.Errorf("the file has no %s", kind)
	case name == "" && len(names) == 1:
		return 0, nil
	case name == "":
		return 0, fmt.Errorf("the file has more than one %s: choose with --pool among %s", kind, quoteNames(names))
	case i < 0 && c.pool == "":
		return 0, fmt.Errorf("the file has no %s named like ring %s, only %s: name with --pool the one whose servers are to be replaced", kind, name, quoteNames(names))
	case i < 0:
		return 0, fmt.Errorf("the file has no %s %.80q, only %s", kind, name, quoteNames(names))
	case slices.Contains(names[i+1:], name):
		return 0, fmt.Errorf("%s %.80q is defined twice", kind, name)
	}
	return i, nil
}

// quoteNames lists the first few names, for a message.
func quoteNames(names []string) string {
	const maxShown = 20
	text := strings.Trim(fmt.Sprintf("%.200q", names[:min(len(names), maxShown)]), "[]")
	if len(names) > maxShown {
		text += fmt.Sprintf(" and %d more", len(names)-maxShown)
	}
	return text
}
