//go:build unix

package released_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
)

// settledRings are the rings of fillStore in which no transition runs.
var settledRings = []string{"busy", "tokens", "pages", "pool", "empty", "large"}

// fillStore makes a ring of each placement. Some of what it stores is input that
// the released version took and a later one may refuse, which must open all the same.
func (s *site) fillStore() {
	s.operate("ring create busy --handoff timed --overlap 0s --replicas 2 --partitions 256 --hash-tag {}")
	s.operate("join busy a=a.test:80 b=b.test:80 rack/7=c.test:80 --zone z1")
	s.operate("join busy d=d.test:80 --zone z2 --weight 2.5 --reason growth")
	s.operate("replace busy a e=e.test:80")
	s.operate("update busy b --down")
	// Each is four epochs, and together they are enough for the store to keep a checkpoint.
	busy := plainFleet{site: s, ring: "busy"}
	for weight := range 12 {
		busy.call("PUT", "/nodes/e?wait=1m", fmt.Sprintf(`{"weight":%d}`, 4-weight%2*3))
	}

	s.operate("ring create tokens --handoff timed --overlap 0s --placement tokens --vnodes 8")
	s.operate("join tokens a=a.test:80 b=b.test:80")
	s.operate("join tokens c=c.test:80 --tokens 1,18446744073709551615")

	s.operate("ring create pages --placement nginx --overlap 0s")
	s.operate("join pages a=10.0.0.1:80 no-such-port=10.0.0.2:225460")

	s.operate("ring create pool --placement ketama --overlap 0s")
	s.operate("join pool a=10.0.0.1:11211 no-port=10.0.0.2")

	// Its members are more than a megabyte, which the store keeps in chunks.
	s.operate("ring create large --handoff timed --partitions 2048")
	var members []string
	for i := range 1500 {
		members = append(members, fmt.Sprintf(`{"id":%q,"addr":"%[1]s:80","zone":%q}`, fmt.Sprintf("n%0249d", i), strings.Repeat("z", 250)))
	}
	(&plainFleet{site: s, ring: "large"}).call("POST", "/changes?wait=1m", `{"join":[`+strings.Join(members, ",")+`]}`)

	s.operate("ring create empty --replicas 3 --evict-after 1h")
	s.operate("join empty never-starts=10.0.0.3:225460 --no-wait")
}

// pastQuestions ask about past epochs of fillStore's rings, which a restore keeps too.
var pastQuestions = []string{
	"ring show busy --at 6 --json",
	"diff busy 2 10 --ranges --json",
	"diff busy 10 55 --ranges --json",
	"lookup busy --at 4 user:1 {user}:2 user:3 --json",
	"diff tokens 2 6 --ranges --json",
	"ring show pages --at 2 --json",
	"lookup pages --at 2 /a /b /c --json",
	"ring show pool --at 2 --json",
	"lookup pool --at 2 a b c --json",
}

// aboutEach puts each of the questions about each of the rings.
func aboutEach(rings []string, questions ...string) (lines []string) {
	for _, name := range rings {
		for _, question := range questions {
			lines = append(lines, question+" "+name)
		}
	}
	return lines
}

// remember runs commands of the released command line, and returns a check that
// they still print the same. That command line drops the fields that it does not know.
func (s *site) remember(commands []string) (requireSame func()) {
	s.t.Helper()
	answers := map[string][]string{}
	for _, command := range commands {
		answers[command] = strings.Split(s.operate(command), "\n")
	}
	return func() {
		s.t.Helper()
		for _, command := range commands {
			was, is := answers[command], strings.Split(s.operate(command), "\n")
			for i := range min(len(was), len(is)) { // by the line, since an answer can be megabytes
				require.Equal(s.t, was[i], is[i], "line %d of %s", i+1, command)
			}
			require.Equal(s.t, len(was), len(is), "lines of %s", command)
		}
	}
}

// useFilledStore requires that the rings of fillStore can still be changed.
func (s *site) useFilledStore() {
	s.t.Helper()
	require.Contains(s.t, s.operate("status empty"), "never-starts")
	s.operate("abort empty")
	s.operate("rollback busy 6")
	require.ElementsMatch(s.t, []string{"a", "b", "rack/7", "d"}, s.members("busy"))
	s.operate("join pages b=10.0.0.4:80")
	s.operate("leave pages no-such-port")
	s.operate("update pool no-port --weight 2")
	s.operate("leave pool no-port")
}

// holdTransitions leaves a join in each phase of a shared and an exclusive ring,
// and one in the overlap of a timed ring. finish completes them all.
func (s *site) holdTransitions() (rings []string, finish func()) {
	var fleets []*plainFleet
	for _, handoff := range []string{"shared", "exclusive"} {
		for _, phase := range []string{"announce", "transfer", "cutover"} {
			f := &plainFleet{site: s, ring: handoff + "-in-" + phase}
			s.operate("ring create " + f.ring + " --partitions 64 --lease-ttl 5m --handoff " + handoff)
			f.join("old")
			f.advance("stable", 1)
			f.join("new")
			f.advance(phase, 2)
			fleets, rings = append(fleets, f), append(rings, f.ring)
		}
	}
	s.operate("ring create overlapping --handoff timed --overlap 1h --partitions 64")
	s.operate("join overlapping old=old.test:80")
	s.operate("join overlapping new=new.test:80 --no-wait")
	(&plainFleet{site: s, ring: "overlapping"}).advance("transfer", 2)
	rings = append(rings, "overlapping")

	return rings, func() {
		for _, f := range fleets {
			f.advance("stable", 2)
		}
		s.operate("ring set overlapping --overlap 0s")
		for _, name := range rings {
			require.Contains(s.t, s.operate("status --wait --json "+name+" 2"), `"state": "done"`)
			require.Equal(s.t, 0.5, s.ring(name).Nodes[0].Share, name)
		}
	}
}

func TestAReleasedStoreOpensWholeAndItsTransitionsFinish(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"data directory", "external etcd"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			if store == "external etcd" {
				s.store = []string{"--etcd", etcdtest.Lone(t).URL}
			}
			s.serve(s.released)
			s.fillStore()
			moving, finish := s.holdTransitions()
			rings := slices.Concat(settledRings, moving)
			requireSame := s.remember(slices.Concat(pastQuestions, aboutEach(rings, "ring show --json", "history --phases --limit 0 --json")))

			if store == "data directory" {
				s.crashCoordinator() // so that today's etcd replays the released one's log
			}
			s.serve(s.today)
			requireSame()
			finish()
			s.useFilledStore()
		})
	}
}

func TestAReleasedBackupIsRestoredWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.released)
	s.fillStore()
	moving, _ := s.holdTransitions()
	requireSame := s.remember(slices.Concat(pastQuestions, aboutEach(settledRings, "ring show --members")))
	s.operate("backup rings.backup")
	s.stopCoordinator()

	s.store = []string{"--data-dir", s.path("restored")}
	s.run(s.today, append([]string{"restore", "rings.backup"}, s.store...)...)
	s.serve(s.today)
	requireSame()
	// A restore completes a transition that had reached cutover, and undoes any other.
	for _, name := range moving {
		if strings.HasSuffix(name, "cutover") {
			require.Equal(t, []string{"new", "old"}, s.members(name), name)
		} else {
			require.Equal(t, []string{"old"}, s.members(name), name)
		}
	}
	s.useFilledStore()
}
