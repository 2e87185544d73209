//go:build unix

package chaos_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestSharedLosesNoWriteUnderFaults(t *testing.T) {
	t.Parallel()
	f := newStormFleet(t, kvProgram, change.Settings{Replicas: 3})
	prompt, late := f.traffic(f.client, "prompt-", 0), f.traffic(f.laggard(), "late-", 0)
	f.runStorm(func() { f.awaitWrites(prompt) }, transientFaults, permanentFaults, diskFaults)
	late.Stop()
	f.audit(prompt)
	f.audit(late)
}

// With one replica, no other copy can hide a write that a handoff dropped.
func TestASingleReplicaLosesNoWriteUnderFaults(t *testing.T) {
	if *changes == 0 {
		t.Skip("it runs with -changes")
	}
	t.Parallel()
	f := newStormFleet(t, kvProgram, change.Settings{})
	prompt, late := f.traffic(f.client, "prompt-", stormTTL), f.traffic(f.laggard(), "late-", stormTTL)
	f.runStorm(func() { f.awaitWrites(prompt) }, transientFaults)
	late.Stop()
	f.audit(prompt)
	f.audit(late)
}

func TestPlannedChangesFailNoRequest(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kvProgram, time.Minute, change.Settings{Replicas: 3})
	f.run(change.Batch{Join: f.startNew(3)})
	w := f.traffic(f.client, "", 0)
	step := func(batch change.Batch) {
		t.Helper()
		f.awaitWrites(w)
		require.Zero(t, f.run(batch), "aborts")
		for _, id := range batch.Removals() {
			f.nodes[id].Kill()
		}
	}
	step(change.Batch{Join: f.startNew(1)})

	before := f.client.Ring().Ranges()
	for _, id := range ringtest.IDs(4) {
		f.nodes[id].Signal(syscall.SIGTERM)
		require.Zero(t, f.nodes[id].Wait())
		f.awaitWrites(w)
		f.start(id)
		f.untilUp(id)
	}
	require.Equal(t, before, f.client.Ring().Ranges(), "restarts move nothing")

	step(change.Batch{Replace: []change.Replacement{{Old: "n1", New: f.startNew(1)[0]}}})
	for i, id := range []string{"n2", "n3", "n4"} { // to three nodes, two and one
		step(change.Batch{Leave: []string{id}, Replicas: 3 - i})
	}
	f.awaitWrites(w)
	_, err := f.admin.Run(ringtest.Context(t), name, change.Batch{Leave: []string{"n5"}})
	require.ErrorContains(t, err, "force")
	stats := f.audit(w)
	require.Zero(t, stats.Failed, stats.Failure)
	f.run(change.Batch{Leave: []string{"n5"}, Force: true})
	require.Zero(t, f.client.Ring().NumNodes())
}

func TestChangesGoOnWhileTwoNodesAreDown(t *testing.T) {
	t.Parallel()
	f := newFleet(t, kvProgram, stormTTL, change.Settings{Replicas: 3})
	// The two share a zone, so that every range keeps a majority.
	members := f.startNew(6)
	for i, zone := range []string{"a", "a", "a", "b", "c", "b"} {
		members[i].Zone = &zone
	}
	f.run(change.Batch{Join: members[:5]})
	w := f.traffic(f.client, "", 0)
	f.awaitWrites(w)
	f.nodes["n1"].Kill()
	f.nodes["n2"].Kill()
	f.untilDown("n1")
	f.untilDown("n2")
	for _, batch := range []change.Batch{{Leave: []string{"n1"}}, {Join: members[5:]}, {Leave: []string{"n2"}}} {
		f.awaitWrites(w)
		f.run(batch)
	}
	require.Equal(t, 4, f.client.Ring().NumNodes())
	require.Positive(t, f.client.Ring().Share("n6"))
	f.audit(w)
}
