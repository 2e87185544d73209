package adopt

import (
	"fmt"
	"slices"
	"strings"
)

// wanted says which of a file's upstreams or pools is meant.
type wanted struct {
	// pool is the name that the user gave, if any.
	pool string
	// ring is set for an export, and is then the only name that needs no pool:
	// a file's only pool may well belong to another fleet.
	ring string
}

// choose returns the index of the name that is meant.
func (w wanted) choose(kind string, names []string) (int, error) {
	name := w.pool
	if name == "" {
		name = w.ring
	}
	i := slices.Index(names, name)
	switch {
	case len(names) == 0:
		return 0, fmt.Errorf("the file has no %s", kind)
	case name == "" && len(names) == 1:
		return 0, nil
	case name == "":
		return 0, fmt.Errorf("the file has more than one %s: choose with --pool among %s", kind, list(names))
	case i < 0 && w.pool == "":
		return 0, fmt.Errorf("the file has no %s named like ring %s, only %s: name with --pool the one whose servers are to be replaced", kind, name, list(names))
	case i < 0:
		return 0, fmt.Errorf("the file has no %s %.80q, only %s", kind, name, list(names))
	case slices.Contains(names[i+1:], name):
		return 0, fmt.Errorf("%s %.80q is defined twice", kind, name)
	}
	return i, nil
}

// list quotes the first few names.
func list(names []string) string {
	const most = 20
	text := strings.Trim(fmt.Sprintf("%.200q", names[:min(len(names), most)]), "[]")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}
