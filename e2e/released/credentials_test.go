//go:build unix

package released_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
)

func TestReleasedCredentialsKeepTheirRolesAndRings(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.requireCredentials()
	reader := s.createCredential(s.released, "bob", "--role", "reader", "--ring", "open")
	revoked := s.createCredential(s.released, "carol", "--role", "operator")
	s.operate("credential revoke carol")
	// Coordinators are upgraded one by one, and share the file meanwhile.
	s.createCredential(s.today, "dave", "--role", "reader")
	require.Contains(t, s.operate("credential list"), "dave")

	s.serve(s.today)
	s.operate("ring create open --handoff timed")
	s.operate("ring create closed --handoff timed")
	for _, c := range []struct {
		token   string
		args    []string
		refusal string
	}{
		{reader, []string{"status", "open"}, ""},
		{reader, []string{"status", "closed"}, "limited to other rings"},
		{reader, []string{"join", "open", "a=a.test:80"}, "has the role reader"},
		{s.nodeToken, []string{"join", "closed", "a=a.test:80"}, ""},
		{s.nodeToken, []string{"ring", "create", "third"}, "has the role node"},
		{revoked, []string{"status", "open"}, "unknown or revoked"},
	} {
		_, stderr, err := s.try(s.released, c.token, c.args...)
		require.Equal(t, c.refusal == "", err == nil, "%v: %s", c.args, stderr)
		require.Contains(t, stderr, c.refusal)
	}
}

func TestTheReleaseNeverTakesATiedCredentialForAnUntiedOne(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.requireCredentials()
	s.serve(s.released)
	tied := s.createCredential(s.today, "fleet", "--role", "node", "--node", "kv-*")
	s.coordinator.Expect(`keeping the last good credentials.*has format 2`)
	_, stderr, _ := s.try(s.released, tied, "ring", "list")
	require.Contains(t, stderr, "unknown or revoked")
	// Nor does an edit by the release write the file back without the tie.
	_, stderr, _ = s.try(s.released, "", "credential", "revoke", "nodes")
	require.Contains(t, stderr, "has format 2")

	// A released node needs no more than a credential that is tied to it.
	s.serve(s.today)
	s.nodeToken = tied
	f := newKVFleet(s, "--replicas 1")
	f.join(s.released, "kv-1", "kv-2")
	s.spawn(tied, s.released.kv, "--id", "other", "--dir", s.path("other")).Expect(`tied to the nodes kv-\*`)
	_, stderr, err := s.try(s.released, tied, "leave", "kv", "kv-2")
	require.NoError(t, err, stderr)
	require.Regexp(t, `(?m)^fleet +node +\* +\S+ +kv-\*$`, s.run(s.today, "credential", "list"))
}

// The role node removes a third of a ring at a time, so most of these must wait their turn.
func TestReleasedNodesThatRetireTogetherAllLeave(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.requireCredentials()
	s.serve(s.today)
	s.operate("ring create workers --partitions 64 --lease-ttl 30s")
	var nodes []*processtest.Process
	for _, id := range []string{"stays", "a", "b", "c"} {
		nodes = append(nodes, s.spawn(s.nodeToken, s.released.retiring, "workers", id))
	}
	for _, n := range nodes {
		n.Expect("ready\n")
	}
	for _, n := range nodes[1:] {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range nodes[1:] {
		require.Zero(t, n.Wait())
	}
	require.Equal(t, []string{"stays"}, s.members("workers"))
}
