package main

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ringward": main}) }

// TestScripts runs each script against a coordinator of its own. Scripts also have:
//
//	server stop|start        stops the coordinator, whose data is in $DATA, or starts it again
//	server keep N            starts it again, keeping only N epochs of each ring
//	readdress RING NODE N    makes N epochs, each with another address for the node
//	eventually PATTERN ARG…  runs ringward with these arguments until its output matches
//	lease RING NODE [EPOCH]  gives a node a lease, under which it never reports; its disk has seen EPOCH
//	release RING NODE        ends that lease
//	until FILE PATTERN       waits until the file matches
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			s := ringtest.Start(env.T().(testing.TB))
			env.Values[serverKey{}] = &scriptServer{Server: s, leases: map[string]string{}}
			env.Setenv("RINGWARD_SERVER", s.URL)
			env.Setenv("DATA", s.Config.Store.DataDir)
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"server": func(ts *testscript.TestScript, _ bool, args []string) {
				switch args[0] {
				case "stop":
					serverOf(ts).Stop()
					return
				case "keep":
					serverOf(ts).Config.Coordinator.KeepEpochs, _ = strconv.Atoi(args[1])
				}
				serverOf(ts).Restart()
			},
			"lease": func(ts *testscript.TestScript, _ bool, args []string) {
				claim := lease.Claim{Storage: "disk-" + args[1]}
				if len(args) > 2 {
					claim.DiskEpoch, _ = strconv.ParseUint(args[2], 10, 64)
				}
				granted, err := serverOf(ts).Admin.Grant(context.Background(), args[0], args[1], claim, 0)
				ts.Check(err)
				serverOf(ts).leases[args[1]] = granted.ID
			},
			"release": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(serverOf(ts).Admin.Release(context.Background(), args[0], args[1], serverOf(ts).leases[args[1]]))
			},
			"until":      untilMatch,
			"eventually": runUntilMatch,
			"readdress":  readdress,
		},
	})
}

type serverKey struct{}

// scriptServer is the coordinator of one script.
type scriptServer struct {
	*ringtest.Server
	// leases are the ids of the leases that the script holds, by node.
	leases map[string]string
}

func serverOf(ts *testscript.TestScript) *scriptServer { return ts.Value(serverKey{}).(*scriptServer) }

func readdress(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[2])
	ts.Check(err)
	for i := range count {
		moved := change.Member{ID: args[1], Fields: change.Fields{Addr: "moved:" + strconv.Itoa(i+1)}}
		_, err := serverOf(ts).Admin.Run(context.Background(), args[0], change.Batch{Update: []change.Member{moved}})
		ts.Check(err)
	}
}

func runUntilMatch(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(ringtest.Patience); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		ts.Check(ts.Exec("ringward", args[1:]...))
		if pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %s", args[0])
}

func untilMatch(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	var text []byte
	for deadline := time.Now().Add(ringtest.Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		text, _ = os.ReadFile(ts.MkAbs(args[0]))
		if pattern.Match(text) {
			return
		}
	}
	ts.Fatalf("%s never matched %s:\n%s", args[0], args[1], bytes.TrimSpace(text))
}
