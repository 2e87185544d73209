package availability

import (
	"fmt"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
)

func summary(r health.Report) string {
	switch {
	case r.Unavailable == 1:
		return "No key is served."
	case r.Unavailable > 0 && r.Degraded > r.Unavailable:
		return fmt.Sprintf("%s of the keys are not served, and another %s lack a replica.", change.Percent(r.Unavailable), change.Percent(r.Degraded-r.Unavailable))
	case r.Unavailable > 0:
		return change.Percent(r.Unavailable) + " of the keys are not served."
	case r.Degraded > 0:
		return fmt.Sprintf("Every key is served, but %s of them lack a replica.", change.Percent(r.Degraded))
	}
	return "Every key is served."
}

// sentence is change.AboutNodes with a capital letter.
func sentence(ids []string, rest string) string {
	return "N" + strings.TrimPrefix(change.AboutNodes(ids, rest), "n")
}

// conditions say what a node with each problem is or does.
var conditions = map[health.Cause]string{
	health.Down:          "{is} down.",
	health.Lapsed:        "{has} not renewed {its} lease in time.",
	health.Wiped:         "{is} running with another disk than the one that has {its} ranges.",
	health.Rebuilding:    "{is} being rebuilt.",
	health.Ahead:         "{has} seen ranges move after the backup that the ring was restored from, and so serve{s} nothing.",
	health.Starting:      "{has} a lease, but {has} not begun to serve.",
	health.Stopping:      "{is} stopping, and wait{s} for a request or a callback to return.",
	health.NewAddress:    "{has} a new address, which callers do not have yet.",
	health.Lagging:       "{has} not acknowledged the newest epoch of {its} ranges.",
	health.ChangingOwner: "{has} ranges in cutover, which nobody serves until {it} {has} released them and the phase has ended.",
	health.AcquireFails:  "cannot acquire some of {its} ranges.",
	health.CatchingUp:    "{has} yet to catch up with the other replicas.",
}

func (f *Facts) describe(found *finding) health.Problem {
	ids := found.ids()
	return health.Problem{
		Cause:       found.cause,
		Nodes:       ids,
		Unavailable: min(found.spans.Union(nil).Fraction()+found.unlisted, 1),
		What:        f.whatIsWrong(found),
		Advice:      change.Inflect(ids, f.advice(found)),
		Errors:      f.errorsOf(ids),
	}
}

func (f *Facts) whatIsWrong(found *finding) string {
	replicas := f.ring.Settings().Replicas
	switch found.cause {
	case health.Empty:
		return "The ring has no members."
	case health.TooFewOwners:
		text := fmt.Sprintf("Keys have fewer owners than replicas asks for, which is %d.", replicas)
		if len(found.spans) > 0 && f.handoff() == ring.Shared {
			text += fmt.Sprintf(" A write needs %d.", lease.Majority(replicas))
		}
		return text
	}
	return sentence(found.ids(), conditions[found.cause])
}

func (f *Facts) errorsOf(ids []string) (reported []health.NodeError) {
	for _, id := range ids {
		lastError := f.members[id].lastError
		if lastError != "" && len(reported) < health.MaxErrors {
			reported = append(reported, health.NodeError{Node: id, Error: lastError})
		}
	}
	return reported
}

// describeUnserved names what a node fails to acquire, and gives its errors.
func describeUnserved(r *ring.Ring, unserved *lease.Unserved) string {
	var parts []string
	for _, cause := range unserved.Causes {
		parts = append(parts, r.NameSpans(ring.Spans{cause.Span})+": "+cause.Error)
	}
	if unserved.Count > len(parts) {
		parts = append(parts, fmt.Sprintf("%d in all (%s)", unserved.Count, r.NameSpans(unserved.Spans)))
	}
	return strings.Join(parts, "; ")
}

// advice has ID in its commands, and not the nodes' ids: those may be many, or need quoting.
func (f *Facts) advice(found *finding) string {
	name := f.ring.Name()
	switch found.cause {
	case health.Empty:
		return f.adviceForEmpty()
	case health.TooFewOwners:
		return fmt.Sprintf("Join more nodes, or lower replicas with 'ringward ring set %s --replicas N'.", name)
	case health.Down:
		return f.adviceForDown(found)
	case health.Lapsed:
		return "Check that {it} run{s}, and can reach a coordinator."
	case health.Wiped:
		return f.adviceForWiped()
	case health.Ahead:
		return "Restore again, with the ring file of such a node as --ring-file."
	case health.Rebuilding, health.CatchingUp:
		return "That ends by itself, as long as the other owners are up."
	case health.NewAddress:
		return "If that lasts, see what the change of address waits for."
	case health.AcquireFails:
		return "Acquire is tried again by itself: mend what it fails on."
	default:
		return "If that lasts, look at {its} log, and restart {them}."
	}
}

func (f *Facts) adviceForEmpty() string {
	switch {
	case f.held():
		return fmt.Sprintf("It is held after a restore: if no node has joined since the backup, 'ringward resume %s' lets nodes join.", f.ring.Name())
	case f.ring.Settings().Leased():
		return fmt.Sprintf("Start nodes, and add those that do not join by themselves with 'ringward join %s ID=ADDR'.", f.ring.Name())
	}
	return fmt.Sprintf("Add some with 'ringward join %s ID=ADDR'.", f.ring.Name())
}

func (f *Facts) adviceForDown(found *finding) string {
	name := f.ring.Name()
	switch {
	case f.handoff() == ring.Timed:
		return fmt.Sprintf("Once one is back, mark it with 'ringward update %s ID --up', unless the check that marked it down still runs. Remove one that is gone with 'ringward leave %[1]s ID'.", name)
	case f.held():
		return fmt.Sprintf("Start {them} again. The ring is held after a restore, so no other node takes over before 'ringward resume %s'.", name)
	case found.stateless && f.count(found.ids(), func(m *member) bool { return m.heldBack }) > 0:
		return "Start {them} again. Failover holds back, for a reason that is shown with the ring."
	case found.stateless && f.canTakeOver(nil):
		return "{It} keep{s} no data, so {its} ranges go to the other nodes by themselves."
	case found.stateless:
		return "Start {them} again, or start other nodes: too few are ready to take over."
	case len(found.spans) > 0:
		return fmt.Sprintf("Start {them} again. If that cannot be done, 'ringward leave %s ID... --force --dry-run' shows what removing {them} would lose.", name)
	}
	return fmt.Sprintf("Start {them} again. Replace one that is gone for good with 'ringward replace %s ID NEW=ADDR'.", name)
}

func (f *Facts) adviceForWiped() string {
	if f.held() {
		return fmt.Sprintf("Bring the old disk back. The ring is held after a restore, so nothing is rebuilt before 'ringward resume %s'.", f.ring.Name())
	}
	return "A rebuild starts by itself if enough other owners have the data. If they do not, bring the old disk back, or see what the waiting change says."
}
