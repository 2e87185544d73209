//go:build unix

package chaos_test

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func TestAKeyHasOneOwnerAtATimeUnderFaults(t *testing.T) {
	t.Parallel()
	f := newStormFleet(t, counterProgram, change.Settings{Handoff: ring.Exclusive})
	counters := lineartest.StartCounters(t, client.Config{Endpoints: []string{f.coordinator.URL}, Ring: name})
	f.runStorm(counters.Served, transientFaults, permanentFaults)
	counters.Check()
}

func TestACountStartsAgainOnlyWhenItsKeyMoves(t *testing.T) {
	t.Parallel()
	f := newFleet(t, counterProgram, time.Minute, change.Settings{Handoff: ring.Exclusive})
	f.run(change.Batch{Join: f.startNew(2)})
	f.nodes["n1"].Expect("acquired") // until then, it may not have heard that the ring has members
	client := lineartest.KeepAlive(t)
	last := make([]lineartest.Number, 40)
	// round counts each key once, and returns how many have a new owner.
	round := func() (moved int) {
		t.Helper()
		for i, was := range last {
			reply, err := client.Post("http://"+f.nodes["n1"].addr+"/next/k"+strconv.Itoa(i), "", nil)
			require.NoError(t, err)
			body, err := io.ReadAll(reply.Body)
			require.NoError(t, errors.Join(err, reply.Body.Close(), json.Unmarshal(body, &last[i])), "%s", body)
			if is := last[i]; is.Node == was.Node {
				require.Equal(t, lineartest.Number{Fence: was.Fence, Count: was.Count + 1, Node: was.Node, Time: is.Time}, is)
			} else {
				moved++
				require.Equal(t, 1, is.Count)
				require.Positive(t, is.Fence.Compare(was.Fence))
			}
		}
		return moved
	}
	round()
	require.Zero(t, round())
	f.run(change.Batch{Join: f.startNew(1)})
	moved := round()
	require.True(t, 0 < moved && moved < len(last), moved)
	f.run(change.Batch{Leave: []string{"n3"}})
	require.Equal(t, moved, round())
}
