package check

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/ringward/ringward/internal/netconn"
	"github.com/ringward/ringward/sidecar/internal/backend"
)

// maxReply is how much of a reply a check reads.
const maxReply = 64 << 10

// ValidatePath says why text cannot be a Config.Path.
func ValidatePath(text string) error {
	_, err := url.ParseRequestURI(text)
	if err != nil || !strings.HasPrefix(text, "/") || strings.Contains(text, " ") {
		return fmt.Errorf("%.80q is not a path such as /healthz", text)
	}
	return nil
}

// probe checks one server over a new connection, and returns why it fails.
func (c Config) probe(ctx context.Context, addr string) error {
	address, err := backend.Parse(addr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	conn, err := address.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()

	switch {
	case c.Path != "":
		err = fetch(conn, address.Host(), c.Path)
	case !c.ConnectOnly:
		err = awaitSignOfLife(conn)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%s took the connection, but did not answer within %s", addr, c.Timeout)
	}
	return err
}

// awaitSignOfLife ends the connection from this side, and waits for the server to do
// the same, or to send anything. To connect is not enough, since the kernel takes
// connections for a process that hangs. This works without knowing the server's protocol.
func awaitSignOfLife(conn net.Conn) error {
	_ = netconn.CloseWrite(conn) // if the server has closed already, the read says so
	_, err := conn.Read(make([]byte, 1))
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return err
}

// fetch follows no redirect, so a check reaches only the member's own address.
func fetch(conn net.Conn, host, path string) error {
	target, err := url.ParseRequestURI(path)
	if err != nil {
		return err
	}
	request := &http.Request{Method: http.MethodGet, URL: target, Host: host, Close: true, Header: http.Header{"User-Agent": {"ringward-check"}}}
	if err := request.Write(conn); err != nil {
		return err
	}
	replies := bufio.NewReader(io.LimitReader(conn, maxReply))
	for {
		reply, err := http.ReadResponse(replies, request)
		if err != nil {
			return fmt.Errorf("GET %s: %w", path, err)
		}
		_, _ = io.Copy(io.Discard, reply.Body) // only the status counts, but a server may log a reset
		_ = reply.Body.Close()
		switch reply.StatusCode / 100 {
		case 1: // the real reply follows
		case 2:
			return nil
		default:
			return fmt.Errorf("GET %s answered %d", path, reply.StatusCode)
		}
	}
}
