package admin

import (
	"context"
	"net/http"
	"net/url"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
)

const clusterPath = "/v1/cluster"

// Cluster describes the coordinators, as the one that answers sees them.
func (c *Client) Cluster(ctx context.Context) (wire.Cluster, error) {
	return rest.Get[wire.Cluster](ctx, c.rest, rest.Request{Method: http.MethodGet, Path: clusterPath})
}

// AddMember adds the member with a peer address to an embedded cluster. It returns
// before that member votes, which it does once it has joined and caught up.
func (c *Client) AddMember(ctx context.Context, peer string) (wire.Cluster, error) {
	return rest.Get[wire.Cluster](ctx, c.rest, rest.Request{Method: http.MethodPut, Path: memberPath(peer)})
}

// RemoveMember removes a member from an embedded cluster for good. It fails with
// status 409 if the rest would have no quorum.
func (c *Client) RemoveMember(ctx context.Context, peer string) error {
	return c.delete(ctx, memberPath(peer), nil)
}

func memberPath(peer string) string { return clusterPath + "/members/" + url.PathEscape(peer) }
