package discover

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/internal/dnstest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

// The addresses in these tests are only stored. Nothing dials them.

func source(t *testing.T, dns *dnstest.Server, name string) *Source {
	s, err := NewSource(name, dns.Addr)
	require.NoError(t, err)
	return s
}

// hosts returns A records of app.test, one for each digit.
func hosts(digits string) (records []string) {
	for _, digit := range digits {
		records = append(records, fmt.Sprintf("app.test 10.0.0.%c", digit))
	}
	return records
}

func TestLookup(t *testing.T) {
	dns := dnstest.Start(t)
	dns.Set(
		"app.test 10.0.0.2", "app.test 10.0.0.1", "app.test 10.0.0.1", "app.test fd00::1",
		"six.test fd00::2",
		"_db._tcp.test SRV 1 DB-0.test 7000", "_db._tcp.test SRV 1 six.test 7001", "_db._tcp.test SRV 1 gone.test 7000", "_db._tcp.test SRV 2 app.test 7000",
		"db-0.test 10.0.1.2", "db-0.test 10.0.1.1",
		"broken.test SERVFAIL",
		"_half._tcp.test SRV 1 broken.test 80", "_half._tcp.test SRV 1 app.test 80",
		"_none._tcp.test SRV 1 gone.test 80",
	)
	for name, want := range map[string]string{
		"app.test:80":     "10.0.0.1:80=[10.0.0.1:80] 10.0.0.2:80=[10.0.0.2:80] ",
		"six.test.:80":    "[fd00::2]:80=[[fd00::2]:80] ",
		"_db._tcp.test":   "db-0.test:7000=[10.0.1.1:7000 10.0.1.2:7000] gone.test:7000=[] six.test:7001=[[fd00::2]:7001] ",
		"app.test":        "app.test has no SRV records (for A or AAAA records, give NAME:PORT)",
		"gone.test:80":    "gone.test has no A or AAAA records",
		"broken.test:80":  "asking " + dns.Addr + " for broken.test: server misbehaving",
		"_half._tcp.test": "asking " + dns.Addr + " for broken.test: server misbehaving",
		"_none._tcp.test": "_none._tcp.test lists no server that has an address",
	} {
		servers, err := source(t, dns, name).Lookup(t.Context())
		got := ""
		for _, s := range servers {
			got += fmt.Sprintf("%s=%s ", s.ID, s.Addrs)
		}
		if err != nil {
			got = err.Error()
		}
		assert.Equal(t, want, got, name)
	}
}

func TestLookupGetsWholeAnswersAndWorksWithoutTCP(t *testing.T) {
	dns := dnstest.Start(t)
	dns.Set(hosts("123456789")...)
	servers, err := source(t, dns, "app.test:80").Lookup(t.Context())
	require.NoError(t, err)
	assert.Len(t, servers, 9)

	dns.StopTCP()
	servers, err = source(t, dns, "app.test:80").Lookup(t.Context())
	require.NoError(t, err)
	assert.NotEmpty(t, servers)
}

func TestNewSourceRefusesWhatIsNoName(t *testing.T) {
	for _, name := range []string{"", ":80", "app.test:", "app.test:0", "app.test:http", "10.0.0.1:80", "http://app.test", "a b"} {
		_, err := NewSource(name, "127.0.0.1")
		assert.Error(t, err, name)
	}
	_, err := NewSource("app.test", "consul.test:8600")
	assert.ErrorContains(t, err, "must be an IP address")
}

func TestCompare(t *testing.T) {
	for _, c := range []struct{ why, members, servers, want string }{
		{"a pod moves", "p0=ip1", "p0=ip2", "update p0=ip2"},
		{"two pods swap", "p0=ip1 p1=ip2", "p0=ip2 p1=ip1", "update p0=ip2 update p1=ip1"},
		{"it keeps one of its addresses", "p0=ip2", "p0=ip1,ip2", ""},
		{"ids that were chosen by hand stay", "a=ip1 b=p1", "p0=ip1 p1=ip2", ""},
		{"so does an address that is the name", "p0=p0", "p0=ip1", ""},
		{"two names of one server", "", "p0=ip1 p1=ip1", "join p0=ip1"},
		{"a new pod has the address that another left", "p0=ip1", "p0=ip2 p1=ip1", "update p0=ip2 join p1=ip1"},
		{"a listed server without an address stays as it is", "p0=ip1 p1=ip2", "p0= p2= p3=ip3", "join p3=ip3 leave p1"},
	} {
		var members []ring.Node
		for _, word := range strings.Fields(c.members) {
			id, addr, _ := strings.Cut(word, "=")
			members = append(members, ring.Node{ID: id, Addr: addr})
		}
		var servers []Server
		for _, word := range strings.Fields(c.servers) {
			id, addrs, _ := strings.Cut(word, "=")
			servers = append(servers, Server{ID: id, Addrs: strings.Fields(strings.ReplaceAll(addrs, ",", " "))})
		}
		d := Compare(members, servers)
		var got []string
		for _, m := range d.Update {
			got = append(got, "update "+m.ID+"="+m.Addr)
		}
		for _, m := range d.Join {
			got = append(got, "join "+m.ID+"="+m.Addr)
		}
		for _, id := range d.Leave {
			got = append(got, "leave "+id)
		}
		assert.Equal(t, c.want, strings.Join(got, " "), c.why)
	}
}

func TestAWatcherFollowsOnlyWhatItCanBelieve(t *testing.T) {
	coordinator, dns := ringtest.Start(t), dnstest.Start(t)
	ringtest.Create(t, coordinator.Admin, "web", ringtest.Timed(0))
	w := &Watcher{Admin: coordinator.Admin, Ring: "web", Source: source(t, dns, "app.test:80"), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	now := time.Now()
	// round gives an answer some seconds after the last, and returns the members' last digits.
	round := func(seconds int, records []string) (members string, problem error) {
		t.Helper()
		dns.Set(records...)
		now = now.Add(time.Duration(seconds) * time.Second)
		problems, err := w.round(t.Context(), now)
		require.NoError(t, err)
		_, err = coordinator.Admin.Await(ringtest.Context(t), "web", change.Status{Cause: change.Cause{ID: w.submitted}, State: change.Pending})
		require.NoError(t, err)
		r, err := coordinator.Admin.Ring(t.Context(), "web")
		require.NoError(t, err)
		for _, n := range r.Nodes {
			members += strings.TrimSuffix(strings.TrimPrefix(n.ID, "10.0.0."), ":80")
		}
		return members, errors.Join(problems...)
	}
	believes := func(seconds int, digits, want string) {
		t.Helper()
		members, problem := round(seconds, hosts(digits))
		assert.NoError(t, problem)
		assert.Equal(t, want, members)
	}
	doubts := func(records []string, why, want string) {
		t.Helper()
		for range 2 {
			members, problem := round(60, records)
			assert.ErrorContains(t, problem, why)
			assert.Equal(t, want, members)
		}
	}

	believes(0, "1234", "1234")
	doubts(nil, "has no A or AAAA records", "1234")
	doubts([]string{"app.test SERVFAIL"}, "nothing is changed", "1234")
	doubts(hosts("12"), "only 2 servers where there were 4", "1234")

	believes(5, "123", "1234")
	believes(29, "1234", "1234") // it is back in time
	believes(5, "123", "1234")
	doubts(nil, "nothing is changed", "1234")
	believes(5, "123", "1234") // the wait begins again
	believes(30, "123", "123")

	// All servers are replaced. That is no smaller answer, although half the members are missing.
	believes(5, "456", "123456")
	believes(30, "456", "456")

	doubts(hosts("7"), "--dns app.test.:80 --name-server "+dns.Addr+" --allow-shrink", "4567")
	ringtest.Run(t, coordinator.Admin, "web", change.Batch{Leave: []string{"10.0.0.4:80", "10.0.0.5:80", "10.0.0.6:80"}})
	believes(5, "7", "7")

	coordinator.Stop()
	problems, err := w.round(t.Context(), now)
	assert.NoError(t, err, "an outage is waited out")
	assert.NotEmpty(t, problems)
	coordinator.Restart()

	ringtest.Create(t, coordinator.Admin, "store", change.Settings{})
	w.Ring = "store"
	assert.ErrorContains(t, w.Run(t.Context()), "only a timed ring")
	w.Ring = "typo"
	assert.ErrorContains(t, w.Run(t.Context()), "typo")
}

// A rollout replaces every pod, which is more than the role node may remove at once.
func TestAWatcherWithTheRoleNodeFollowsARollout(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	tokens := map[access.Role]string{}
	for name, role := range map[string]access.Role{"operator": access.Operator, "watcher": access.Node} {
		credential, token, err := access.New(name, role, nil)
		require.NoError(t, err)
		require.NoError(t, access.Add(file, credential))
		tokens[role] = token
	}
	coordinator, dns := ringtest.Start(t, func(c *server.Config) { c.CredentialsFile = file }), dnstest.Start(t)
	as := func(role access.Role) *admin.Client {
		a, err := admin.New(admin.Config{Endpoints: []string{coordinator.URL}, Token: tokens[role]})
		require.NoError(t, err)
		t.Cleanup(a.Close)
		return a
	}
	ringtest.Create(t, as(access.Operator), "web", ringtest.Timed(0))
	w := &Watcher{Admin: as(access.Node), Ring: "web", Source: source(t, dns, "app.test:80"), Logger: slog.New(slog.DiscardHandler)}
	now := time.Now()
	for _, digits := range []string{"1234", "5678", "5678", "5678", "5678"} {
		dns.Set(hosts(digits)...)
		now = now.Add(DefaultRemoveAfter)
		problems, err := w.round(t.Context(), now)
		require.NoError(t, err)
		require.Empty(t, problems)
		_, err = w.Admin.Await(ringtest.Context(t), "web", change.Status{Cause: change.Cause{ID: w.submitted}, State: change.Pending})
		require.NoError(t, err)
	}
	r, err := w.Admin.Ring(t.Context(), "web")
	require.NoError(t, err)
	assert.Len(t, r.Nodes, 4)
}
