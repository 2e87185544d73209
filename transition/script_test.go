package transition_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// TestScripts runs testdata/*.txt; -rewrite regenerates what they expect. After
// each command the machine runs until it rests, and its steps are printed.
//
//	ring NODE[=TOKEN]... [stateless] [exact]   a new ring; settings follow as JSON. With exact, only wait passes time
//	start NODE... [disk=D] [seen=EPOCH] [stateless] [same]   grant new leases; with same, to the process that had the last
//	handover NODE..., standing NODE...         leave as a node that stops does; where a node stands
//	stop NODE...                               end leases
//	join NODE[=TOKEN]..., leave NODE... [force], resume [force], ask, plan   ask and plan take a batch as JSON
//	ack|copied NODE... [epoch=N], progress NODE n=N [bytes=N expected=N]   report
//	finish                                     all nodes do their duties until nothing is left
//	abort ID, wait DURATION, leaderless DURATION, restore
//	together                                   the commands that follow, before the machine sees any
//	status, show, duties NODE..., route HASH...
//
// A range is printed as "31-45 c>e v4": hashes (partitions on a balanced ring),
// old>new owners, version.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{firstEpochs: map[string]uint64{}}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			s.do(t, d.Cmd, d.CmdArgs, d.Input)
			s.rest(s.patience)
			s.sayHeldBack()
			return s.out.String()
		})
	})
}

type script struct {
	*world
	out strings.Builder
	// firstEpochs are those of each node's last process, and heldBack is what was last printed.
	firstEpochs map[string]uint64
	heldBack    []change.HeldBack
}

func (s *script) say(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

// line is a command's arguments: the nodes, and the options by name.
type line struct {
	ids     []string
	members []change.Member
	options map[string]string
}

func parse(args []datadriven.CmdArg) line {
	l := line{options: map[string]string{}}
	for _, arg := range args {
		switch arg.Key {
		case "force", "stateless", "exact", "same", "disk", "seen", "epoch", "n":
			l.options[arg.Key] = cmp.Or(strings.Join(arg.Vals, ""), "yes")
		default:
			m := change.Member{ID: arg.Key, Fields: change.Fields{Addr: arg.Key + ":1"}}
			for _, token := range arg.Vals {
				m.Tokens = append(m.Tokens, ring.Token(number(token)))
			}
			l.ids = append(l.ids, arg.Key)
			l.members = append(l.members, m)
		}
	}
	return l
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

func decode[T any](t *testing.T, text string) (value T) {
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(text, "{}")))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&value))
	return value
}

func (s *script) do(t *testing.T, command string, args []datadriven.CmdArg, input string) {
	l := parse(args)
	switch command {
	case "ring":
		s.create(t, l, input)
	case "together":
		for text := range strings.Lines(input) {
			command, args, err := datadriven.ParseLine(strings.TrimSpace(text))
			require.NoError(t, err)
			s.do(t, command, args, "")
		}
	case "join":
		s.ask(change.Batch{Join: l.members})
	case "leave":
		s.ask(change.Batch{Leave: l.ids, Force: l.options["force"] != ""})
	case "resume":
		s.ask(change.Batch{Resume: true, Force: l.options["force"] != ""})
	case "ask":
		s.ask(decode[change.Batch](t, input))
	case "plan":
		s.plan(decode[change.Batch](t, input))
	case "finish":
		s.finish()
	case "abort":
		s.abort(number(l.ids[0]))
	case "wait", "leaderless":
		d, err := time.ParseDuration(l.ids[0])
		require.NoError(t, err)
		if command == "wait" {
			s.wait(d)
		} else {
			s.clock.Now = s.clock.Now.Add(d)
			s.clock.UninterruptedSince = s.clock.Now
		}
	case "restore":
		s.restore()
	case "status":
		for _, status := range s.statuses() {
			s.say("change %d %s: %s", status.ID, status.State, status.Summary)
			s.sayWaits(status.WaitingOn)
		}
	case "show":
		s.show()
	default:
		for _, id := range l.ids {
			s.doForNode(command, id, l.options)
		}
	}
}

func (s *script) doForNode(command, id string, options map[string]string) {
	epoch := cmp.Or(number(options["epoch"]), s.state.Ring.Epoch())
	switch command {
	case "start":
		claim := lease.Claim{Stateless: options["stateless"] != "", DiskEpoch: number(options["seen"])}
		if !claim.Stateless {
			claim.Storage = cmp.Or(options["disk"], "disk-"+id)
		}
		if err := s.state.CheckClaim(id, claim); err != nil {
			s.say("refused: %v", err)
			return
		}
		if options["same"] != "" {
			claim.FirstEpoch = s.firstEpochs[id]
		}
		s.start(id, claim)
		s.firstEpochs[id] = s.state.Leases[id].Claim.FirstEpoch
	case "handover":
		s.ask(change.Batch{Leave: []string{id}, Stopping: strconv.FormatInt(s.state.Leases[id].ID, 10)})
	case "standing":
		standing, _ := s.state.Standing(id, s.state.Leases[id].Claim)
		s.say("%s", strings.TrimSpace(fmt.Sprintf("%s (%s) %s", id, standing, s.state.WhyOutside(id))))
	case "stop":
		s.stop(id)
	case "ack":
		s.report(id, lease.Report{Ack: epoch})
	case "copied":
		s.report(id, lease.Report{Ack: epoch, Copied: epoch})
	case "progress":
		s.report(id, lease.Report{Ack: epoch, Progress: number(options["n"]), Total: 100, Bytes: number(options["bytes"]), Expected: number(options["expected"])})
	case "duties":
		s.duties(id)
	case "route":
		route := s.state.Ring.RouteOfHash(number(id))
		s.say("%s: read %v write %v", id, route.Read(), route.Write())
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

// create makes a tokens ring, unless the settings say otherwise, with its first members.
func (s *script) create(t *testing.T, l line, input string) {
	settings := ring.Defaults()
	settings.Placement = ring.Tokens
	settings = decode[change.Settings](t, input).Onto(settings)
	s.world = newWorld(t, settings)
	for _, id := range l.ids {
		if settings.Leased() {
			s.doForNode("start", id, l.options)
		}
	}
	if len(l.ids) > 0 {
		s.ask(change.Batch{Join: l.members})
		s.finish()
		s.wait(time.Second)
		s.say("epoch %d: %s", s.state.Ring.Epoch(), s.ranges(s.state.Ring.Ranges()))
	}
	if l.options["exact"] != "" {
		s.patience = 0
	}
	s.heldBack = nil
	s.committed = s.sayStep
	s.stored = func(c transition.Change) { s.say("%s asks for change %d: %s", c.By, c.ID, c.Summary) }
}

func (s *script) ask(b change.Batch) {
	verdict, err := s.submit(b, "operator")
	switch {
	case err != nil:
		s.say("refused: %v", err)
	case verdict.UnderWay != 0:
		s.say("under way as change %d", verdict.UnderWay)
	case verdict.Batch.Empty():
		s.say("already so")
	}
}

// restore holds the ring as restoring a backup does, with no lease left.
func (s *script) restore() {
	draft := s.state.Ring.Draft(s.clock.Now)
	draft.Held = draft.Prev
	draft.Epoch = 100
	held, err := s.state.Ring.Next(draft)
	require.NoError(s.t, err)
	s.state = transition.NewState(held)
	s.machine = transition.Machine{}
	s.clock.UninterruptedSince = s.clock.Now
	s.say("epoch 100 holds epoch %d", held.Held())
}
