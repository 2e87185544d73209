package node_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func TestTheDocumentedShellNodeJoinsAndLeaves(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"sh", "curl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	page, err := os.ReadFile("../../docs/node-protocol.md")
	require.NoError(t, err)
	script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(page)[1]

	settings := exclusive()
	settings.LeaseTTL = new(ring.Duration(time.Minute)) // the script starts several programs between renewals
	f := newFleet(t, settings)
	config := stateless(f.config("a"))
	config.Store = nil
	f.startReady(config)
	shell := processtest.Spawn(t, "sh", "-c", string(script), "node.sh", f.URL, name, "shell/1", "127.0.0.1:1")
	f.until("the shell node's share", func(r *ring.Ring) bool { return r.Phase() == ring.Stable && r.Share("shell/1") == 0.5 })
	shell.Expect(`member, [1-9]\d* ranges`)
	f.run(change.Batch{Leave: []string{"shell/1"}})
	shell.Expect(`left, 0 ranges`)
}
