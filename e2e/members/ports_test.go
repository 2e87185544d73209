//go:build unix

package members

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringstore/peercert"
)

// requireListeners requires that a process listens on just so many TCP ports.
func requireListeners(t *testing.T, p *processtest.Process, want int) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("a process's sockets are read from /proc")
	}
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID()))
	require.NoError(t, err)
	var open []string
	for _, file := range files {
		target, _ := os.Readlink(file) // it may have been closed
		open = append(open, target)
	}
	listeners := map[string]bool{}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", p.PID(), table)) // there may be no IPv6
		for line := range strings.Lines(string(text)) {
			const state, inode, listening = 3, 9, "0A"
			fields := strings.Fields(line)
			if len(fields) > inode && fields[state] == listening && slices.Contains(open, "socket:["+fields[inode]+"]") {
				listeners[fields[inode]] = true
			}
		}
	}
	require.Len(t, listeners, want)
}

func TestALoneCoordinatorOpensNoPeerPort(t *testing.T) {
	t.Parallel()
	lone := processtest.Serve(t)
	list := processtest.Spawn(t, processtest.Ringward(t), "cluster", "list", "--check", "--server", lone.URL)
	require.Zero(t, list.Wait())
	require.Contains(t, list.Output(), "This is the only coordinator")
	requireListeners(t, lone.Process, 1)
}

func hostOf(m *membertest.Member) string { return m.Peer[:strings.LastIndex(m.Peer, ":")] }

func TestOnlyMembersMayUseThePeerPort(t *testing.T) {
	t.Parallel()
	c := membertest.New(t)
	first, second, third := c.Members[0], c.Members[1], c.Members[2]
	ours, theirs := t.TempDir(), t.TempDir()
	require.Contains(t, first.MustRun("cluster", "certs", ours, hostOf(first), hostOf(second)), "a new authority")
	require.NotContains(t, first.MustRun("cluster", "certs", ours, third.Peer), "a new authority")
	first.MustRun("cluster", "certs", theirs, hostOf(third))
	for _, m := range c.Members {
		m.Flags = []string{"--peer-certs", filepath.Join(ours, hostOf(m))}
	}
	c.Start()
	join(t, first, "a")
	require.Regexp(t, `voter .* 2\d\d\d-\d\d-\d\d\n`, first.MustRun("cluster", "list"))

	member, stranger := peercert.Dir(filepath.Join(ours, hostOf(third))), peercert.Dir(filepath.Join(theirs, hostOf(third)))
	for _, path := range []string{"/members", "/version", "/raft/probing", "/ringward/v1/status"} {
		require.Equal(t, http.StatusOK, peerStatus(t, member, member, "https://"+first.Peer+path), path)
		require.Zero(t, peerStatus(t, member, stranger, "https://"+first.Peer+path), path)
		require.Zero(t, peerStatus(t, member, "", "https://"+first.Peer+path), path)
		require.NotEqual(t, http.StatusOK, peerStatus(t, member, "", "http://"+first.Peer+path), path)
	}
	for _, path := range []string{"/v3/kv/range", "/members/promote/1", "/members/hashkv", "/metrics", "/debug/vars"} {
		require.Equal(t, http.StatusNotFound, peerStatus(t, member, member, "https://"+first.Peer+path), path)
	}

	// Even at an address that is expected, and trusting the cluster, a stranger cannot join.
	third.LoseDisk()
	first.MustRun("cluster", "remove", third.Peer)
	first.MustRun("cluster", "add", third.Peer)
	both := append(read(t, stranger.Authority()), read(t, member.Authority())...)
	require.NoError(t, os.WriteFile(stranger.Authority(), both, 0o600))
	third.Flags = []string{"--peer-certs", string(stranger)}
	third.Start()
	third.Expect(first.Peer + ` does not answer`)
	require.Regexp(t, third.Peer+`: it has yet to join.*unknown authority`, first.MustRun("cluster", "list"))
	require.NoDirExists(t, filepath.Join(third.DataDir, "etcd.member"))

	requireListeners(t, first.Process, 2)
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// peerStatus returns the status of a GET by one who shows a certificate, or none. It is zero without a reply.
func peerStatus(t *testing.T, trusts, shows peercert.Dir, url string) int {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	require.True(t, config.RootCAs.AppendCertsFromPEM(read(t, trusts.Authority())))
	if shows != "" {
		pair, err := tls.LoadX509KeyPair(shows.Certificate(), shows.Key())
		require.NoError(t, err)
		// Given in Certificates, it would be withheld from a server that names another authority.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	caller := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	reply, err := caller.Get(url)
	if err != nil {
		return 0
	}
	require.NoError(t, reply.Body.Close())
	return reply.StatusCode
}

func TestUnsafeOrPointlessFlagsAreRefused(t *testing.T) {
	t.Parallel()
	c := membertest.New(t)
	m, other := c.Members[0], c.Members[1]
	certs := t.TempDir()
	m.MustRun("cluster", "certs", certs, "other.test")
	credentials := filepath.Join(t.TempDir(), "credentials.json")
	m.MustRun("credential", "create", "admin", "--role", "operator", "--credentials", credentials)
	seeds := m.Peer + "," + other.Peer
	for flags, says := range map[string]string{
		"--cluster " + seeds:                                      "give this member's own address as --peer",
		"--peer " + m.Peer:                                        "must look for its cluster",
		"--peer member.test:7401":                                 "need certificates",
		"--peer 0.0.0.0:7401":                                     "no member can be reached at",
		"--peer " + m.Peer + " --cluster a:1":                     "need certificates",
		"--peer " + m.Peer + " --cluster " + seeds + "," + m.Peer: "twice",
		"--peer " + m.Peer + " --cluster " + seeds + " --peer-listen 0.0.0.0:0":      "need certificates",
		"--peer " + m.Peer + " --cluster " + seeds + " --credentials " + credentials: "past the credentials",
		"--peer " + m.Peer + " --peer-certs " + filepath.Join(certs, "other.test"):   "ringward cluster certs DIR " + hostOf(m),
	} {
		m.MustRefuse(says, append([]string{"serve", "--listen", addrtest.Free(t)}, strings.Fields(flags)...)...)
	}
	m.MustRefuse("cannot share a port", "serve", "--listen", m.Peer, "--peer", m.Peer)
	m.MustRefuse("neither an IP address nor a DNS name", "cluster", "certs", certs, "../up")
}
