package change

import (
	"fmt"
	"strings"
)

// Summary says in a few words what the batch asks for, such as
// "join n4; leave n1; forced".
func (b *Batch) Summary() string {
	var parts []string
	addNodes := func(verb string, ids []string) {
		if len(ids) > 0 {
			parts = append(parts, verb+" "+Some(ids))
		}
	}
	addIf := func(asked bool, text string) {
		if asked {
			parts = append(parts, text)
		}
	}
	addIf(b.Rollback != 0, fmt.Sprintf("roll back to epoch %d", b.Rollback))
	addNodes("join", idsOf(b.Join))
	addNodes("update", idsOf(b.Update))
	addNodes("leave", b.Leave)
	addNodes("cordon", b.Cordon)
	addNodes("drain", b.Drain)
	addNodes("uncordon", b.Uncordon)
	var rebuilt, replaced []string
	for _, r := range b.Replace {
		if r.Rebuilds() {
			rebuilt = append(rebuilt, r.Old)
		} else {
			replaced = append(replaced, r.Old+" with "+r.New.ID)
		}
	}
	addNodes("replace", replaced)
	addNodes("rebuild", rebuilt)
	addIf(b.Replicas != 0, fmt.Sprintf("set replicas to %d", b.Replicas))
	addIf(b.Rebalance, "rebalance")
	addIf(b.Relocate, "relocate failing partitions")
	addIf(b.Layout != nil && b.Rollback == 0, "set owners")
	if b.Settings != nil {
		parts = append(parts, b.Settings.summary())
	}
	addIf(b.Resume, "resume")
	addIf(b.Force, "forced")
	return strings.Join(parts, "; ")
}

// Some lists the first few ids and counts the rest, such as "a, b, c and 7 more".
func Some(ids []string) string {
	const shown = 4
	if len(ids) <= shown {
		return strings.Join(ids, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown-1], ", "), len(ids)-shown+1)
}
