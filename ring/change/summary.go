package change

import (
	"fmt"
	"slices"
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
	parts = append(parts, summarizeUpdates(b.Update)...)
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

// summarizeUpdates tells the nodes that are only marked down or up from the others,
// such as "mark a down" and "update b, c (addr, weight)".
func summarizeUpdates(updates []Member) (parts []string) {
	var down, up []string
	var others []Member
	for _, m := range updates {
		switch {
		case m.Up == nil || m.Addr != "" || m.AffectPlacement():
			others = append(others, m)
		case *m.Up:
			up = append(up, m.ID)
		default:
			down = append(down, m.ID)
		}
	}
	if len(down) > 0 {
		parts = append(parts, "mark "+Some(down)+" down")
	}
	if len(up) > 0 {
		parts = append(parts, "mark "+Some(up)+" up")
	}
	if len(others) > 0 {
		parts = append(parts, "update "+Some(idsOf(others))+statedFields(others))
	}
	return parts
}

// statedFields names, in brackets, the fields that any of some members states.
func statedFields(members []Member) string {
	var names []string
	add := func(name string, states func(Member) bool) {
		if slices.ContainsFunc(members, states) {
			names = append(names, name)
		}
	}
	add("addr", func(m Member) bool { return m.Addr != "" })
	add("zone", func(m Member) bool { return m.Zone != nil })
	add("weight", func(m Member) bool { return m.Weight != nil })
	add("tokens", func(m Member) bool { return m.Tokens != nil })
	add("up", func(m Member) bool { return m.Up != nil })
	if len(names) == 0 {
		return ""
	}
	return " (" + strings.Join(names, ", ") + ")"
}
