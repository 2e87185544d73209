package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

// history times questions about the past of a ring with many epochs.
func history() {
	const epochs = 10_000
	s := serve()
	defer func() { s.stop() }()
	s.timedRing("r", ring.Balanced, 3, 100)
	began := time.Now()
	newest := must(s.Ring(ctx, "r")).Epoch
	for i := 100; newest < epochs; i++ {
		batch := joining(nodeID(i))
		batch.Leave = []string{nodeID(i - 100)}
		batch.IfEpoch = newest
		if i%2 == 0 { // or the new node would just take the old one's ranges
			batch.Join[0].Weight = new(1.5)
		}
		newest = must(s.Run(ctx, "r", batch)).Epoch
	}
	span := time.Since(began)
	random := rand.New(rand.NewPCG(1, 2))
	epoch := func() int { return 2 + random.IntN(epochs-2) }
	tenures := func() string { return fmt.Sprint("r/tenures?key=", random.Uint64()) }

	header(fmt.Sprintf("%d epochs of a ring with 100 nodes, 3 replicas and %d ranges", epochs, must(s.Snapshot(ctx, "r", admin.When{})).NumRanges()),
		"", "median", "slowest of 41")
	for _, call := range []struct {
		name string
		path func() string
	}{
		{"a page of history", func() string { return fmt.Sprint("r/epochs?settled=true&before=", epoch()) }},
		{"all history of one node", func() string { return "r/epochs?node=" + nodeID(random.IntN(2000)) }},
		{"a diff of any two epochs", func() string { return fmt.Sprintf("r/diff?from=%d&to=%d", epoch(), epoch()) }},
		{"a lookup in any epoch", func() string { return fmt.Sprint("r/lookup?key=k&epoch=", epoch()) }},
		{"a lookup at any time", func() string {
			return "r/lookup?key=k&at=" + url.QueryEscape(began.Add(time.Duration(random.Int64N(int64(span)))).Format(time.RFC3339Nano))
		}},
		{"every owner that a key has had", tenures},
	} {
		var all []time.Duration
		middle := median(41, func() time.Duration {
			all = append(all, timed(func() { s.fetch(http.MethodGet, call.path(), nil) }))
			return all[len(all)-1]
		})
		row(call.name, ms(middle), ms(slices.Max(all)))
	}

	// Nothing that the coordinator has read or kept so far can help this call.
	s.stop()
	s = serveIn(s.dir)
	row("the same, as the first call after a restart", ms(timed(func() { s.fetch(http.MethodGet, tenures(), nil) })), "")

	input := append(bytes.Join(makeKeys(1_000_000, 16).bytes, []byte("\n")), '\n')
	header("The command line, median of 5", "", "time")
	s.command("`lookup` of a million keys from a pipe", input, "lookup", "r")
	s.command("`lookup --json` of the same", input, "lookup", "r", "--json")
	s.command("`status`", nil, "status", "r")
	s.command("`history`", nil, "history", "r")
	s.command("`join --dry-run`", nil, "join", "r", "new=new:1", "--dry-run")
}

func (s *server) command(name string, input []byte, args ...string) {
	row(name, ms(median(5, func() time.Duration {
		cmd := exec.Command(ringward(), append(args, "--server", s.url)...)
		cmd.Stdin, cmd.Stdout = bytes.NewReader(input), io.Discard // both are pipes
		return timed(func() { check(cmd.Run()) })
	})))
}
