package api

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
)

func (s *server) accessRoutes() {
	handle(s, route{
		id: "whoami", method: http.MethodGet, path: "/v1/whoami", role: access.Reader,
		summary: "Say who the caller is",
	}, whoami)
}

func whoami(ctx context.Context, _ *struct{}) (*reply[wire.Identity], error) {
	who := credentialOf(ctx)
	return answer(wire.Identity{Name: who.Name, Role: string(who.Role), Rings: append([]string{}, who.Rings...), Nodes: who.Nodes}, nil)
}

// authorize checks a request's token against its route's role, and against any
// ring and node in its path. It returns the token's holder, or nil if the route
// asks for no credential. If the coordinator asks for none, it returns a nameless operator.
func (s *server) authorize(c *gin.Context, need access.Role) (*access.Holder, error) {
	if need == access.Anyone {
		return nil, nil
	}
	who, err := s.authenticate(c)
	if err != nil {
		return nil, err
	}
	if err := who.CheckRole(need); err != nil {
		return nil, err
	}
	if name, ok := c.Params.Get("ring"); ok {
		if err := who.CheckRing(name); err != nil {
			return nil, err
		}
	}
	if strings.HasPrefix(c.FullPath(), ginNodePath) {
		return who, who.CheckNodes(c.Param("id"))
	}
	return who, nil
}

func (s *server) authenticate(c *gin.Context) (who *access.Holder, err error) {
	scheme, token, _ := strings.Cut(header(c.Request, "Authorization"), " ")
	hasToken := strings.EqualFold(scheme, "Bearer")
	// This comes first even while no credential is asked for, since another
	// coordinator may just have stored the token as the first.
	if hasToken {
		who, err = s.keyring.Find(c.Request.Context(), strings.TrimSpace(token))
	}
	who = cmp.Or(who, s.keyring.Unauthenticated())
	switch {
	case who != nil:
		return who, nil
	case err != nil:
		return nil, err
	case hasToken:
		return nil, unauthorized(c, "the token is unknown or revoked: ringward credential create makes a new one")
	}
	return nil, unauthorized(c, "this coordinator asks for a credential: send its token in the header Authorization: Bearer TOKEN")
}

var ginNodePath = ginPath(nodePath)

func unauthorized(c *gin.Context, detail string) error {
	c.Header("WWW-Authenticate", `Bearer realm="ringward"`)
	return problem(http.StatusUnauthorized, detail)
}

type callerKey struct{}

// setCaller puts the caller's credential in the request's context, which then ends
// if the credential is revoked. Where the coordinator asks for no credential, the
// caller is an operator who is named by its address.
func setCaller(c *gin.Context, who *access.Holder) (release func()) {
	if who.Name == "" {
		who = who.Named(c.RemoteIP())
	}
	ctx, release := who.UntilRevoked(c.Request.Context())
	c.Request = c.Request.WithContext(context.WithValue(ctx, callerKey{}, who))
	return release
}

// holderOf returns the caller. On a route that is open to anyone, that has an empty
// credential, which has no role.
func holderOf(ctx context.Context) *access.Holder {
	if who, ok := ctx.Value(callerKey{}).(*access.Holder); ok {
		return who
	}
	return new(access.Holder)
}

func credentialOf(ctx context.Context) *access.Credential { return &holderOf(ctx).Credential }
