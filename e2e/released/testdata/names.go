// Package names uses the Go names that the released docs show in their prose and
// tables, as a program would. It is compiled and never run. A line leaves it only
// with an upgrade step in CHANGELOG.md.
package names

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/load"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// docs/client.md
func lookups(ctx context.Context, c *client.Client) {
	_ = client.Config{Token: "", HTTPClient: &http.Client{}, UID: "", File: "", Observe: func(*ring.Ring) {}}
	var (
		_ func([]byte) (ring.Owner, bool) = c.OwnerOfBytes
		_ func(uint64) (ring.Owner, bool) = c.OwnerOfHash
		_ func([]byte) ring.Route         = c.RouteOfBytes
		_ error                           = c.WaitFor(ctx, c.Ring().Epoch())
		_ []ring.Range                    = c.Ring().Ranges()
		_ bool                            = errors.Is(c.Status().Err, client.ErrMismatch) && c.Status().Connected
	)
	route := c.RouteOfHash(c.Ring().Hash("key"))
	_ = [][]ring.Owner{route.Read(), route.Write(), route.Old(), route.New()}
	c.Expect(route.Version)
	member, _ := c.Ring().Node("id")
	_ = member.Up && member.Zone == "" && member.Weight == 1
}

// docs/client.md, docs/backup.md and docs/access.md
func changes(ctx context.Context) error {
	a, err := admin.New(admin.Config{Endpoints: []string{}, Token: "", HTTPClient: &http.Client{}})
	if err != nil {
		return err
	}
	defer a.Close()
	_ = admin.Renewal{Hedge: time.Second}
	_, _ = a.Backup(ctx, "file")
	_, _ = a.PutRing(ctx, "ring", change.Settings{Handoff: ring.Timed, Replicas: 2})
	status, err := a.Run(ctx, "ring", change.Batch{
		Join:  []change.Member{{ID: "a", Fields: change.Fields{Addr: "a:80"}}},
		Leave: []string{"b"},
	})
	_ = status.State == change.Done
	return err
}

type store struct{}

func (store) Export(context.Context, ring.Spans, io.Writer) error { return nil }
func (store) Import(context.Context, io.Reader) error             { return nil }
func (store) Delete(ctx context.Context, _ ring.Spans) error      { node.Progress(ctx); return nil }

// docs/sharding.md, docs/guarantees.md, docs/node-protocol.md and docs/load.md
func member(ctx context.Context, n *node.Node, ticket guard.Ticket, owned node.Ownership) error {
	_ = node.Config{
		Endpoints: []string{}, Ring: "", Token: "", HTTPClient: &http.Client{}, ID: "", Addr: "", Dir: "", Store: store{},
		Stateless: true, AwaitJoin: true, PeerClient: &http.Client{}, SendKeys: true,
	}
	_ = load.Config{Name: "", SendKeys: true}
	var _ guard.Fence = owned.Fence
	ctx, cancel := owned.Context(ctx)
	defer cancel()

	request, err := n.Admit(ctx, ticket)
	if errors.Is(err, guard.ErrUnknown) {
		return err
	}
	var _ guard.Stamp = request.Stamp()
	return errors.Join(request.Commit(ctx, []byte{}), request.Done(), n.Ready(ctx), n.Leave(ctx), n.Close())
}
