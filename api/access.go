package api

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring/change"
)

func (s *server) accessRoutes() {
	handle(s, route{http.MethodGet, "/v1/whoami", access.Reader, "whoami", "Say who the caller is"},
		func(ctx context.Context, _ *struct{}) (*reply[wire.Identity], error) {
			who := holder(ctx)
			return answer(wire.Identity{Name: who.Name, Role: string(who.Role), Rings: append([]string{}, who.Rings...), Nodes: who.Nodes}, nil)
		})
}

// authorize returns the holder of a request's credential, or nil if the route
// or the coordinator asks for none.
func (s *server) authorize(c *gin.Context, need access.Role) (*access.Holder, error) {
	if s.keyring == nil || need == access.Anyone {
		return nil, nil
	}
	scheme, token, _ := strings.Cut(header(c.Request, "Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, unauthorized(c, "this coordinator asks for a credential: send its token in the header Authorization: Bearer TOKEN")
	}
	who := s.keyring.Holder(strings.TrimSpace(token))
	if who == nil {
		return nil, unauthorized(c, "the token is unknown or revoked: ringward credential create makes a new one")
	}
	if !who.Role.Includes(need) {
		return nil, forbidden("credential %s has the role %s, and this call needs %s", who.Name, who.Role, need)
	}
	if name, named := c.Params.Get("ring"); named && !who.Covers(name) {
		return nil, forbidden("credential %s is limited to other rings: %s", who.Name, change.Some(who.Rings))
	}
	if strings.HasPrefix(c.FullPath(), ginPath(nodePath)) {
		return who, mayActAs(&who.Credential, c.Param("id"))
	}
	return who, nil
}

// mayActAs keeps a credential to the nodes that it is tied to.
func mayActAs(who *access.Credential, ids ...string) error {
	for _, id := range ids {
		if !who.ActsAs(id) {
			return forbidden("credential %s is tied to the nodes %s, so it cannot act as %.60q: use that node's credential", who.Name, change.Some(who.Nodes), id)
		}
	}
	return nil
}

func unauthorized(c *gin.Context, detail string) error {
	c.Header("WWW-Authenticate", `Bearer realm="ringward"`)
	return problem(http.StatusUnauthorized, detail)
}

func forbidden(format string, args ...any) error {
	return problem(http.StatusForbidden, fmt.Sprintf(format, args...))
}

// mayAsk keeps a node to what a member needs. It lists what is allowed, so that
// a new field of a batch is an operator's until someone decides otherwise.
func mayAsk(ctx context.Context, b change.Batch) error {
	who := holder(ctx)
	if who.Role.Includes(access.Operator) {
		return nil
	}
	rest := b
	rest.Join, rest.Update, rest.Leave, rest.Reason, rest.IfEpoch = nil, nil, nil, "", 0
	if !reflect.ValueOf(rest).IsZero() {
		return forbidden("credential %s has the role %s, which may only join, update and leave, without force: this needs operator", who.Name, who.Role)
	}
	return mayActAs(who, b.Nodes()...)
}

type callerKey struct{}

// holder returns who is asking. On a route that is open to anyone, and so has
// no caller, it has no role.
func holder(ctx context.Context) *access.Credential {
	if who, ok := ctx.Value(callerKey{}).(*access.Credential); ok {
		return who
	}
	return new(access.Credential)
}

// caller returns who is asking, as history records it.
func caller(ctx context.Context) string { return holder(ctx).Name }

// covers reports whether the caller may know of a ring. A route that names no
// ring in its path must ask this of each that it shows.
func covers(ctx context.Context, ring string) bool {
	who := holder(ctx)
	return who.Role.Includes(access.Reader) && who.Covers(ring)
}
