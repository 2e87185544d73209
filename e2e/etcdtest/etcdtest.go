// Package etcdtest runs real etcd servers for tests, each in its own process.
// It fakes nothing: the server is the pinned module's, or the one that -etcd names.
package etcdtest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"go.uber.org/zap"

	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
)

var program = flag.String("etcd", "", "run against this etcd `program` instead of the pinned version")

// asEtcd as a test binary's first argument makes it the server, which saves linking one.
const asEtcd = "be-etcd"

// Main is the TestMain of a package that starts etcd. It includes processtest.Main.
func Main(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asEtcd {
		etcdmain.Main(os.Args[1:])
		return
	}
	processtest.Main(m)
}

// Member is one etcd server.
type Member struct {
	*processtest.Process
	// Addr is where it serves clients.
	Addr string
	URL  string

	t    testing.TB
	args []string
}

// Start starts a cluster, which serves https if the flags give it a certificate.
// It does not wait for it to be ready.
func Start(t testing.TB, size int, flags ...string) []*Member {
	t.Helper()
	scheme := "http://"
	if strings.Contains(strings.Join(flags, " "), "--cert-file") {
		scheme = "https://"
	}
	var members []*Member
	var peers []string
	for i := range size {
		name := fmt.Sprint("m", i)
		peer := "http://" + addrtest.Free(t)
		m := &Member{t: t, Addr: addrtest.Free(t)}
		m.URL = scheme + m.Addr
		m.args = append([]string{
			"--name", name, "--data-dir", t.TempDir(), "--listen-client-urls", m.URL, "--advertise-client-urls", m.URL,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		}, flags...)
		members = append(members, m)
		peers = append(peers, name+"="+peer)
	}
	for _, m := range members {
		m.args = append(m.args, "--initial-cluster", strings.Join(peers, ","))
		m.Restart()
	}
	return members
}

// Lone starts a cluster of one, which need not wait long to elect itself.
func Lone(t testing.TB, flags ...string) *Member {
	t.Helper()
	m := Start(t, 1, append(flags, "--heartbeat-interval=10", "--election-timeout=100")...)[0]
	m.Expect("ready to serve client requests")
	return m
}

// Restart kills the member if it runs, and starts it again on its data.
func (m *Member) Restart() {
	if m.Process != nil {
		m.Kill()
	}
	switch {
	case *program != "":
		m.Process = processtest.Spawn(m.t, *program, m.args...)
	case processtest.HasRaceDetector():
		// With the detector in it, etcd is too slow to keep its leader.
		m.Process = processtest.Spawn(m.t, processtest.Build(m.t, "go.etcd.io/etcd/server/v3"), m.args...)
	default:
		self, err := os.Executable()
		require.NoError(m.t, err)
		m.Process = processtest.Spawn(m.t, self, append([]string{asEtcd}, m.args...)...)
	}
}

// Client returns a client of this member alone, which is closed when the test ends.
func (m *Member) Client(adjust ...func(*clientv3.Config)) *clientv3.Client {
	config := clientv3.Config{Endpoints: []string{m.URL}, DialTimeout: time.Minute, Logger: zap.NewNop()}
	for _, f := range adjust {
		f(&config)
	}
	c, err := clientv3.New(config)
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Leads reports whether the member is its cluster's leader.
func (m *Member) Leads(ctx context.Context) (bool, error) {
	status, err := m.Client().Status(ctx, m.URL)
	return err == nil && status.Leader == status.Header.MemberId, err
}
