package api

import (
	"context"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

type callerKey struct{}

// noteCaller remembers who asks for anything but a read.
func noteCaller(ctx huma.Context, next func(huma.Context)) {
	if ctx.Method() != http.MethodGet {
		host, _, _ := net.SplitHostPort(ctx.RemoteAddr())
		ctx = huma.WithValue(ctx, callerKey{}, host)
	}
	next(ctx)
}

// caller returns who is asking, as history records it.
func caller(ctx context.Context) string {
	by, _ := ctx.Value(callerKey{}).(string)
	return by
}
