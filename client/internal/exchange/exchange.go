// Package exchange sends one HTTP request to a coordinator or a node, through
// any http.Client, and never changes that client. It follows no redirect, and it
// keeps later requests off an HTTP/2 connection that has gone silent.
package exchange

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"
)

// maxOverdue is how late an answer may be before its connection is retired.
const maxOverdue = time.Second

// Do sends a request, and returns a redirect as it returns any other reply. If
// net/http followed one, it would send a write again as a GET, and might take
// credentials along. wait is how long the server was asked to hold its reply.
func Do(client *http.Client, req *http.Request, wait time.Duration) (*http.Response, error) {
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	ctx := req.Context()
	conn := &connection{transport: client.Transport, server: req.URL, retireAfter: wait + maxOverdue}
	reply, err := direct.Do(req.WithContext(httptrace.WithClientTrace(ctx, conn.trace())))
	conn.stopWaiting()
	if err != nil {
		if gaveUp(ctx, err) {
			conn.retire()
		}
		return nil, err
	}
	reply.Body = &retiringBody{ReadCloser: reply.Body, ctx: ctx, conn: conn}
	return reply, nil
}

// gaveUp reports whether it was this side that ended a request.
func gaveUp(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)
}

// retiringBody retires its connection if a read is given up on. A plain
// cancellation does not count, since that is how a healthy stream is ended.
type retiringBody struct {
	io.ReadCloser
	ctx  context.Context
	conn *connection
}

func (b *retiringBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	if gaveUp(b.ctx, err) && !errors.Is(context.Cause(b.ctx), context.Canceled) {
		b.conn.retire()
	}
	return n, err
}

// Redirect returns where a reply redirects to, or false if it does not. The
// query and any password are left out, since they may hold a key or a secret.
func Redirect(reply *http.Response) (to string, ok bool) {
	location, err := reply.Location()
	if reply.StatusCode/100 != 3 || err != nil {
		return "", false
	}
	bare := url.URL{Scheme: location.Scheme, Host: location.Host, Path: location.Path, RawPath: location.RawPath}
	return bare.String(), true
}
