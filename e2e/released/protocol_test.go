//go:build unix

package released_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringtest"
)

// plainFleet is nodes that speak the released docs/node-protocol.md in plain
// JSON, as one in another language does. They report only when told to, so they
// can hold a transition in any phase.
type plainFleet struct {
	*site
	ring string
	// leases are the paths at which the nodes renew.
	leases []string
}

// call sends a request that must succeed, and returns the reply's body.
func (f *plainFleet) call(method, path, body string) []byte {
	f.t.Helper()
	request, err := http.NewRequestWithContext(ringtest.Context(f.t), method, f.url()+"/v1/rings/"+f.ring+path, strings.NewReader(body))
	require.NoError(f.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // a kept connection would be to the coordinator before an upgrade
	reply, err := http.DefaultClient.Do(request)
	require.NoError(f.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(f.t, err)
	require.Less(f.t, reply.StatusCode, 300, "%s %s: %s", method, request.URL, text)
	return text
}

// join gets a lease for a new node, and asks to join.
func (f *plainFleet) join(id string) {
	f.t.Helper()
	var granted struct{ Lease string }
	require.NoError(f.t, json.Unmarshal(f.call(http.MethodPost, "/nodes/"+id+"/lease", `{"storage_id":"disk-of-`+id+`"}`), &granted))
	f.leases = append(f.leases, "/nodes/"+id+"/lease/"+granted.Lease)
	f.call(http.MethodPut, "/nodes/"+id, `{"addr":"`+id+`.test:80"}`)
}

// advance reports each epoch as done until the ring is in a phase, with so many members.
func (f *plainFleet) advance(phase string, members int) {
	f.t.Helper()
	until(f.t, fmt.Sprintf("ring %s to be in %s with %d members", f.ring, phase, members), func() bool {
		var now struct {
			Epoch uint64
			Phase string
			Nodes []struct{}
		}
		require.NoError(f.t, json.Unmarshal(f.call(http.MethodGet, "", ""), &now))
		if now.Phase == phase && len(now.Nodes) == members {
			return true
		}
		for _, lease := range f.leases {
			f.call(http.MethodPut, lease, fmt.Sprintf(`{"ack":%d,"copied":%[1]d}`, now.Epoch))
		}
		return false
	})
}
