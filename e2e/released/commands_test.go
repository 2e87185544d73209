//go:build unix

package released_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// session is commands from the released docs, each with a pattern for what it prints.
var session = [][2]string{
	{"ring create cache --handoff timed --overlap 0s --partitions 64", ``},
	{"join cache n1=10.0.0.1:11211 n2=10.0.0.2:11211", `Change 1 is done`},
	{"join cache n3=10.0.0.3:11211 --dry-run", `n3 +0.0% +3\d.\d% +joins at 10.0.0.3:11211`},
	{"join cache n3=10.0.0.3:11211 --zone b --weight 2 --reason growth", `is done`},
	{"update cache n1 --down", `health up -> down`},
	{"status cache", `DOWN: 1 of 3 nodes: n1`},
	{"leave cache n1 --force --yes", `is done`},
	{"replace cache n2 n4=10.0.0.4:11211", `is done`},
	{"apply cache members.yaml", `is done`},
	{"rebalance cache", ``},
	{"ring set cache --replicas 2", ``},
	{"ring show cache", `(?m)^replicas +2$`},
	{"ring list", `(?m)^cache +2 `},
	{"history cache --node n3", `join n3 +growth`},
	{"diff cache 2", `n1 +50.0% +0.0% +left`},
	{"lookup cache user:42 --at 2", `user:42\s+n[12]\s+10.0.0.[12]:11211`},
	{"lookup cache user:42 --history", `now +n[35]`},
	{"rollback cache 2", `is done`},
	{"top cache", ``},
	{"import pages nginx.conf --from nginx", `Imported 2 nodes`},
	{"export pages --to nginx --pool app", `server 10.0.0.1:80 weight=2;`},
	{"backup rings.backup", `saved 2 rings`},
	{"ring delete pages --force --yes", ``},
}

func TestReleasedCommandsAndClientsWorkWithTodaysCoordinator(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serve(s.today)
	s.write("members.yaml", "- {id: n3, addr: \"10.0.0.3:11211\"}\n- {id: n5, addr: \"10.0.0.5:11211\"}\n...\n")
	s.write("nginx.conf", "upstream app { hash $request_uri consistent; server 10.0.0.1:80 weight=2; server 10.0.0.2:80; }\n")
	s.operate(session[0][0])
	follower := s.spawn("", s.released.follow, "cache", "user:42")
	follower.Expect(`1 stable`)

	for _, command := range session {
		require.Regexp(t, command[1], s.operate(command[0]), command[0])
	}
	require.Equal(t, []string{"n1", "n2"}, s.members("cache"))
	// The follower has verified the checksum of every epoch on the way.
	owner := strings.Fields(s.run(s.today, "lookup", "cache", "user:42"))
	follower.Expect(fmt.Sprintf(`(?m)^%d stable read \[\{\S+ %s\}`, s.ring("cache").Epoch, owner[len(owner)-1]))
	// What the released command line saved of today's coordinator can be restored.
	require.Contains(t, s.run(s.today, "restore", "rings.backup", "--data-dir", "restored"), "restored 2 rings")
}
