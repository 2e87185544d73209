package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var mutate = flag.Bool("mutate", false, "remove each rule in turn, and require that the simulation notices")

// removal is a patch that takes one rule out of the source.
type removal struct{ name, file, old, new string }

const (
	root    = "../../.."
	core    = "client/internal/handoff/"
	here    = "client/internal/sim/"
	purging = "client/internal/purge/"
	figure  = "transition/availability/"
)

var removals = []removal{
	{"1 copy waits for older requests", core + "export.go", "if overlap(c.drainingSpans(), spans) {", "if false {"},
	{"2 clear and drop wait for older requests", core + "jobs.go", "return spans.Union(c.drainingSpans())", "if mayOverlap == nil {\nreturn spans.Union(nil)\n}\nreturn spans.Union(c.drainingSpans())"},
	{"3 clear only in announce", "ring/lease/duties.go", "role.Incoming && r.Phase() == ring.Announce", "role.Incoming && (r.Phase() == ring.Announce || r.Phase() == ring.Transfer)"},
	{"4 clear, copy and drop never overlap", core + "jobs.go", "if mayOverlap == nil || !mayOverlap(j) {", "if j.Kind == Acquire || j.Kind == Release || j.Kind == Clear && !j.obsolete {"},
	{"5 start from the epoch read after the grant", core + "lease.go", "c.grantEpoch = reply.Epoch", "c.grantEpoch = max(reply.Epoch*min(c.grantEpoch, 1), 1)"},
	{"6 and so for every exclusive lease", core + "core.go", " && c.ring.Epoch() >= c.grantEpoch", ""},
	{"7a release only after serving has stopped", core + "lease.go", "case c.abandoned != nil && c.Settled():", "case c.abandoned != nil:"},
	{"7b a second grant waits", here + "coordinator_test.go", "if _, held := c.state.Leases[id]; held {", "if l, held := c.state.Leases[id]; held && l.Claim.Storage == claim.Storage && !c.stateless {"},
	{"8 a forced move commits cutover", "transition/phases.go", "if s.Ring.Phase() == ring.Cutover {\n\t\treturn s.complete(now)\n\t}\n\tdraft", "if s.Ring.Phase() == ring.Cutover || s.Ring.Phase() == ring.Transfer && !slices.ContainsFunc(s.Index.Moving(), func(rg ring.Range) bool { _, up := s.serving(rg.Owners[0]); return up || s.Ring.Settings().Handoff != ring.Exclusive }) {\n\t\treturn s.complete(now)\n\t}\n\tdraft"},
	{"9a a fence has the grant's revision", core + "ownership.go", ", Revision: c.lease.revision}", "}"},
	{"9b a lapsed lease is abandoned", core + "lease.go", "!c.lease.inForce(c.now) {\n\t\tc.abandonLease()", "!c.lease.inForce(c.now) {\n\t\tc.lease.deadline.Store(0)\nc.viewOutdated = true\nc.endOwnershipOutside(nil)"},
	{"10 merge by stamp", here + "process_test.go", "if r.stamp.After(d.records[k.index].stamp) {", "if !r.stamp.IsZero() {"},
	{"11a a report counts for its epoch", "transition/barrier.go", "l.Report.Copied >= b.s.Active.Entered", "l.Report.Copied != 0"},
	{"11b a report counts for its lease", here + "coordinator_test.go", "if l.ID != leaseID {\n\t\treturn l, false", "if l.ID == 0 {\n\t\treturn l, false"},
	{"12 a wiped disk serves nothing", "ring/lease/lease.go", "c.Stateless == member.Stateless && c.Storage == member.Storage", "c.Stateless == member.Stateless"},
	{"13a drop only once a majority knows", "transition/duties.go", "if count < lease.Majority(len(rg.Owners)) {", "if count < 0 {"},
	{"13b drop at start too", core + "delete.go", "if len(c.dropped) > 0 {\n\t\tc.dropped = c.dropped.Without(c.assigned)\n\t}", "if c.report.Ack == 0 {\nc.dropped = c.assigned.Complement()\n}\nc.dropped = c.dropped.Without(c.assigned)"},
	{"14a a dropped lease lasts its ttl", "transition/lapse.go", "return lastRenewal.Add(time.Duration(l.TTL))", "return lapse.Noticed"},
	{"14b from the last renewal that any coordinator may have answered", "transition/lapse.go", "if lastRenewal.IsZero() {", "if false {"},

	{"a stateless node is failed over", "transition/upkeep.go", "m.upkeep.toFailOver = s.judgeFailovers(down, &held)", ""},
	{"the leader asks for a node that is back", "transition/upkeep.go", " m.nextRejoin,", ""},
	{"a removed process stays out", "transition/standing.go", "(d.hadDisk(claim) || d.hadProcess(claim))", "d.hadDisk(claim)"},
	{"a cordoned node is never evicted", "transition/cordon.go", "\treturn cordoned\n", "\treturn cordoned && false\n"},
	{"an eviction that cannot help is held back", "transition/eviction.go", "why := s.whyEvictionHarms(n, fleet)", "why := \"\""},
	{"repair: a drop waits for a repair", core + "jobs.go", "if mayOverlap == nil || !mayOverlap(j) {", "if j.Kind != Repair && (mayOverlap == nil || !mayOverlap(j)) {"},
	{"repair: a node merges only where it has a replica", core + "catchup.go", "if offer == nil || len(offer.toMerge) == 0 {", "if true {"},
	{"repair: digests wait for older requests", core + "export.go", "if overlap(c.drainingSpans(), spans) {", "if kind == Export && overlap(c.drainingSpans(), spans) {"},
	{"repair: a copy that compares merges what differs", "client/internal/repair/compare.go", "if d.mine == d.theirs ||", "if d.mine.Bytes == d.theirs.Bytes ||"},
	{"repair: an offer is owed until it is confirmed", "client/internal/repair/account.go", "if poll.Confirms == a.offered.Serial {", "if true {"},
	{"repair: what was not merged stays owed", "client/internal/repair/account.go", "a.AddSpans(poll.Except)", ""},
	{"repair: a full log owes everything", core + "owed.go", "c.oweEveryFellow(c.assigned)", ""},
	{"repair: a node that crashed owes everything", core + "owed.go", "c.oweEveryFellow(c.forgotten)", ""},
	{"repair: debts outlast a clean stop", core + "owed.go", "c.takeOnDebts(c.repairs.Saved.Debts)", ""},
	{"repair: debts go with a copy", core + "copy.go", "c.inheritDebts(j)", ""},
	{"repair: a node is behind until it has heard from enough owners", core + "catchup.go", "heard >= lease.FewestWithAllWrites(len(readers)) ||", "heard >= 1 ||"},
	{"repair: nobody waits for a node without repair", core + "catchup.go", "case f == nil || f.takesNoPart:", "case f == nil:"},
	{"repair: replicas are compared in the background", core + "comparisons.go", "if every == 0 {", "if true {"},
	{"purge: a write counts from the floor", purging + "floors.go", "max(highest.Count(), f.Advised, f.Sealed) + 1", "highest.Count() + 1"},
	{"purge: a floor refuses older writes", here + "store_test.go", "!p.disk.floors.At(hash).Admits(write.stamp)", "false"},
	{"purge: floors go with a copy", here + "store_test.go", "p.disk.floors.Raised(floors)", "p.disk.floors.Raised(floors[:0])"},
	{"purge: every owner stores a delete first", purging + "round.go", "[]Action{Keep, Remove}", "[]Action{Remove}"},
	{"purge: only sealed deletes go", purging + "round.go", "d.Stamp.Count() <= r.count", "true"},
	{"an owner that holds on keeps its range", "transition/leftout.go", "return b.isHeldByOwner(rg) || ", "return b == nil || "},
	{"an abort takes finished waves back", "transition/begun.go", "case !s.isHalfDone(c.ID):\n\t\t\tstep.Ended", "case true:\n\t\t\tstep.Ended"},
	{"an abort returns to the owners from before", "transition/target.go", "Ranges: s.Before, ", ""},
	{"a paused ring starts only repairs", "transition/obstacles.go", "s.Pace().Paused && ", "false && "},
	{"force starts only within its plan", "transition/start.go", "return nil, p.checkAccepted()", "return nil, nil"},
	{"a drop list is for its epoch", core + "delete.go", "if rg.Version <= c.replyEpoch {", "if true {"},
	{"a lease counts from when it was sent", core + "lease.go", "sent + l.TTL - l.margin()", "c.now + l.TTL - l.margin()"},
	{"a lease has a margin", core + "lease.go", "sent + l.TTL - l.margin()", "sent + l.TTL"},
	{"the lease is checked before answering", core + "gate.go", "holds := g.LeaseHolds(s)", "holds := true"},
	{"an owner forwards writes", core + "gate.go", "s.forwards && movesAway", "false && movesAway"},
	{"an owner's stamp starts with its fence", core + "gate.go", "guard.NewStamp(s.fence.Version, uint64(s.fence.Revision), ", "guard.NewStamp(s.fence.Version, 0, "},
	{"a write needs the new owners", "client/internal/operation/operation.go", "len(q.route.New()) == 0 ||", "true ||"},
	{"a write needs the old owners", "client/internal/operation/operation.go", "return stored && (", "return (stored || q.route.Moving()) && ("},
	{"a write needs a majority of replicas", "ring/lease/writes.go", "Majority(max(owners, replicas))", "Majority(owners)"},
	{"a redone write keeps its stamp", "client/internal/operation/operation.go", "if redo {\n", "if redo {\nq.op = guard.Read\nq.Stamp = guard.Stamp{}\n"},
	{"an owner's write is not redone blindly", "client/internal/operation/owner.go", "op == guard.Read ||", "op != 0 ||"},

	{"availability needs a majority to write", figure + "served.go", "return readable && oldOwnersStore && newOwnersStore", "return readable || oldOwnersStore && newOwnersStore"},
	{"availability needs the new owners", figure + "served.go", "len(rg.Next) == 0 || f.count(rg.Next, admitsWrites)", "true || f.count(rg.Next, admitsWrites)"},
	{"availability needs no more than a majority", figure + "served.go", ">= lease.Majority(len(readers))", ">= max(1, len(readers))"},
	{"availability needs the node that writes are forwarded to", figure + "served.go", " && f.count(rg.Next, answers) == len(rg.Next)", ""},
	{"nobody serves in an exclusive cutover", figure + "report.go", "!stuckBetweenOwners && s.served(", "s.served("},
	{"a wiped node is not available", figure + "facts.go", "case !l.Claim.Matches(n):", "case false:"},
	{"a node that lags is not available", figure + "facts.go", "m.reached = l.Report.Ack", ""},
	{"what fails to be acquired is not available", figure + "report.go", "\ts.addUnacquired()\n", ""},
	{"a stop counts on no fellow that is down", figure + "stoppable.go", `m.silence(rg, everyVersion) == "" && `, ""},
	{"a node with data hands nothing over", figure + "stoppable.go", "return m.Stateless && t.handsOver", "return t.handsOver"},
	{"a stateless node needs another to take over", figure + "stoppable.go", "return m.Stateless && t.handsOver", "return m.Stateless"},
}

func (r removal) apply(t *testing.T) (path, patched string) {
	path, err := filepath.Abs(filepath.Join(root, r.file))
	require.NoError(t, err)
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), r.old), "%s: the patch for %q must match once; bring it up to date", r.file, r.name)
	return path, strings.Replace(string(source), r.old, r.new, 1)
}

func TestEveryRemovalStillApplies(t *testing.T) {
	for _, r := range removals {
		r.apply(t)
	}
}

// TestEveryRuleIsNeeded builds the simulation once for each removal, with an
// overlay, so the source on disk never changes.
func TestEveryRuleIsNeeded(t *testing.T) {
	if !*mutate {
		t.Skip("takes minutes: give -mutate")
	}
	caught := regexp.MustCompile(`seed \d+: (stale read|lost write|two owners|fence did not rise|leftover|early drop|repeated write|wrong stamp|incomplete copy|false acknowledgement|too few copies|half done|pace not kept|wrong availability|unsafe stop|missed write|false catch-up|unequal replicas|stays behind|no failover|no eviction|cordon not kept|no return|unasked return|delete undone|never purged|failed request):.*`)
	for _, r := range removals {
		t.Run(r.name, func(t *testing.T) {
			path, patched := r.apply(t)
			file, overlayFile := filepath.Join(t.TempDir(), "patched.go"), filepath.Join(t.TempDir(), "overlay.json")
			overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: file}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(file, []byte(patched), 0o600))
			require.NoError(t, os.WriteFile(overlayFile, overlay, 0o600))
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlayFile, "-vet=off", "-run", "TestSchedules", ".",
				"-schedules", flag.Lookup("schedules").Value.String(), "-purging", flag.Lookup("purging").Value.String()).CombinedOutput()
			require.Regexp(t, caught, string(out), "the simulation did not notice")
			t.Log(caught.FindString(string(out)))
		})
	}
}
