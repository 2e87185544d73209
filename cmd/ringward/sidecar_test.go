package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/internal/dnstest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestSidecarsRefuseWrongFlags(t *testing.T) {
	t.Setenv("RINGWARD_SERVER", "http://"+addrtest.Free(t))
	for line, want := range map[string]string{
		"apply a":                                "FILE is missing",
		"apply a file --dns x":                   "not both",
		"apply a file --watch":                   "--watch needs --dns",
		"apply a --dns x:0":                      "NAME:PORT",
		"check a --http healthz":                 "such as /healthz",
		"check a --interval 0s":                  "above zero",
		"proxy a":                                `"listen" not set`,
		"proxy a --key path:0":                   "number of a path segment",
		"proxy a --protocol smtp":                "choose http or memcached",
		"apply a --dns x --watch --allow-shrink": "single run",
		"proxy a --listen 127.0.0.1:0 --protocol memcached --key url": "--key is for HTTP",
	} {
		status, printed := runLine(t, strings.Fields(line)...)
		assert.Equal(t, exitUsage, status, line)
		assert.Contains(t, printed, want, line)
	}
}

func TestApplyFromDNS(t *testing.T) {
	coordinator, dns := ringtest.Start(t), dnstest.Start(t)
	ringtest.Create(t, coordinator.Admin, "web", ringtest.Timed(0))
	ringtest.Create(t, coordinator.Admin, "store", change.Settings{})
	apply := func(args string, wantStatus int, wantText string, wantMembers int) {
		t.Helper()
		status, printed := runLine(t, strings.Fields("apply "+args+" --dns app.test:80 --name-server "+dns.Addr+" --server "+coordinator.URL)...)
		assert.Equal(t, wantStatus, status, printed)
		assert.Contains(t, printed, wantText)
		if status != exitDone {
			assert.NotContains(t, printed, "Nothing to do")
		}
		r, err := coordinator.Admin.Ring(t.Context(), "web")
		require.NoError(t, err)
		assert.Len(t, r.Nodes, wantMembers)
	}
	dns.Set("app.test 10.0.0.1", "app.test 10.0.0.2", "app.test 10.0.0.3")
	apply("store", exitFailed, "only a timed ring", 0)
	apply("web --dry-run", exitDone, "joins at 10.0.0.3:80", 0)
	apply("web", exitDone, "is done", 3)
	apply("web", exitDone, "Nothing to do", 3)
	dns.Set()
	apply("web --allow-shrink", exitFailed, "nothing was changed", 3)
	dns.Set("app.test 10.0.0.4")
	apply("web", exitFailed, "nobody is removed", 4)
	apply("web", exitFailed, "add --allow-shrink", 4)
	apply("web --allow-shrink", exitDone, "is done", 1)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	root := rootCommand()
	root.SetArgs(strings.Fields("apply web --dns app.test:80 --watch --interval 20ms --remove-after 1ms --name-server " + dns.Addr + " --server " + coordinator.URL))
	root.SetErr(t.Output())
	ended := make(chan int, 1)
	go func() { ended <- execute(ctx, root) }()
	dns.Set("app.test 10.0.0.5")
	follower := ringtest.Dial(t, client.Config{Endpoints: []string{coordinator.URL}, Ring: "web"})
	ringtest.Until(t, follower, "the new server alone", func(r *ring.Ring) bool {
		return r.NumNodes() == 1 && r.Nodes()[0].ID == "10.0.0.5:80"
	})
	stop()
	assert.Equal(t, exitDone, <-ended)
}
