package records_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// docs/sharding.md quotes this test, so it uses no helper from the other files.
func TestAValueOutlivesItsFirstNode(t *testing.T) {
	coordinator := ringtest.Start(t)
	ctx := ringtest.Context(t)
	ringtest.Create(t, coordinator.Admin, "store", change.Settings{Replicas: 1})

	join := func(id string) *records.Node {
		n, err := records.Start(ctx, records.Config{
			Node:    node.Config{Endpoints: []string{coordinator.URL}, Ring: "store", ID: id, Dir: t.TempDir()},
			Storage: new(records.Memory),
			Listen:  "127.0.0.1:0",
		})
		require.NoError(t, err)
		t.Cleanup(func() { n.Close() })
		require.NoError(t, n.Ready(ctx))
		return n
	}
	a := join("a")
	require.NoError(t, a.Records.Put(ctx, "greeting", []byte("hello")))

	b := join("b")
	require.NoError(t, a.Leave(ctx))
	require.NoError(t, a.Close())
	value, _, err := b.Records.Get(ctx, "greeting")
	require.NoError(t, err)
	require.Equal(t, "hello", string(value))
}

func TestABadConfigIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	f := newFleet(t, change.Settings{})
	used := f.config("a")
	used.Storage = new(records.Memory)
	n, err := records.Start(f.ctx, used)
	require.NoError(t, err)
	require.NoError(t, n.Close())

	for want, spoil := range map[string]func(*records.Config){
		"needs a Storage":           func(c *records.Config) { c.Storage = nil },
		"leave Node.Store unset":    func(c *records.Config) { c.Node.Store = records.Store{} },
		"HOST:PORT":                 func(c *records.Config) { c.Listen = "" },
		"end with a slash":          func(c *records.Config) { c.Gateway = "/kv" },
		"apart from /ringward/":     func(c *records.Config) { c.Gateway = "/" },
		"pass for a full replica":   func(c *records.Config) { c.Node.Dir = used.Node.Dir },
		"or Stateless if it keeps ": func(c *records.Config) { c.Node.Dir = "" },
	} {
		config := f.config("a")
		config.Storage = new(records.Memory)
		spoil(&config)
		_, err := records.Start(f.ctx, config)
		require.ErrorContains(t, err, want)
	}
}

func TestABadRequestIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	f := newFleet(t, change.Settings{})
	f.join("a")
	r := f.ring.Ring()
	owner, _ := r.Owner("key")
	post := func(op guard.Op, path, body string) string {
		ticket := guard.NewTicket(r, owner, "key", op)
		request, err := ticket.NewRequest(f.ctx, http.MethodPost, "/ringward/v1/records/"+path, strings.NewReader(body))
		require.NoError(t, err)
		reply, err := ticket.Do(nil, request)
		if err != nil {
			return err.Error()
		}
		defer reply.Body.Close()
		answer, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		return string(answer)
	}
	const header = "RWR\x01"
	end := "\x03" + strings.Repeat("\x00", 38)
	write := records.Record{Position: records.Position{Hash: r.Route("key").Version, Key: []byte("key")}, Value: []byte("v")}
	unstamped := string(write.Append(nil))
	write.Stamp = guard.NewStamp(1, 1, 1)
	stamped := string(write.Append(nil))

	require.Contains(t, post(guard.Write, "put", header+stamped), "cut short")
	require.Contains(t, post(guard.Write, "put", "RWR\x02"+stamped+end), "have format 2")
	require.Contains(t, post(guard.Write, "put", `{"key": "key"}`), "not a stream")
	require.Contains(t, post(guard.Write, "put", header+unstamped+end), "no stamp")
	require.Contains(t, post(guard.Write, "put", header+strings.Repeat(stamped, 4097)+end), "more than 4096")
	require.Contains(t, post(guard.Read, "put", header+stamped+end), "takes no read requests")
	require.Contains(t, post(guard.Read, "scan", header+end), "a scan takes one frame")
	_, found, err := f.store.Get(f.ctx, "key")
	require.NoError(t, err)
	require.False(t, found)

	post(guard.Write, "put", header+stamped+end)
	_, found, err = f.store.Get(f.ctx, "key")
	require.NoError(t, err)
	require.True(t, found, "the same write in a sound request")
}
