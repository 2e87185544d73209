package ringgrpc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
)

// streamGrace is how long a stream may go on once its node waits for it, so that a short
// one gets to finish. A long one holds up each phase of a move by this much.
const streamGrace = 250 * time.Millisecond

// keyless are the services that need no ticket on any node.
var keyless = []string{peersService, "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"}

// requestKey is the context key of a handler's *node.Request.
type requestKey struct{}

// RequestOf returns the request that the guard admitted, from the context of a handler or
// of its stream. It is good until the handler returns, and the guard calls its Done. It
// is nil in an unguarded method that was called without a ticket.
func RequestOf(ctx context.Context) *node.Request {
	request, _ := ctx.Value(requestKey{}).(*node.Request)
	return request
}

// ServerOptions returns the interceptors that let through only the calls that a node may
// serve, and a policy that allows the pings of a Conn. Start applies them; they are for
// a server that you make yourself. Give them last.
//
// Every call needs a ticket, except for health checks, reflection, and what unguarded
// names: a service as "package.Service", or a method as "/package.Service/Method".
func ServerOptions(n *node.Node, unguarded ...string) []grpc.ServerOption {
	g := &serverGuard{node: n, unguarded: slices.Concat(keyless, unguarded)}
	return []grpc.ServerOption{
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(g.serveUnary),
		grpc.ChainStreamInterceptor(g.serveStream),
	}
}

type serverGuard struct {
	node      *node.Node
	unguarded []string
}

// passesUnguarded reports whether a call has no ticket, and needs none.
func (g *serverGuard) passesUnguarded(ctx context.Context, method string) bool {
	if len(metadata.ValueFromIncomingContext(ctx, ticketKey)) > 0 {
		return false
	}
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	return slices.Contains(g.unguarded, method) || slices.Contains(g.unguarded, service)
}

func ticketOf(ctx context.Context) (guard.Ticket, error) {
	texts := metadata.ValueFromIncomingContext(ctx, ticketKey)
	if len(texts) != 1 {
		return guard.Ticket{}, errors.New("the call needs one " + ticketKey + " in its metadata: make it on a ringgrpc.Conn, or list its method as unguarded")
	}
	ticket, err := guard.ParseTicket(texts[0])
	if err == nil && ticket.Op == guard.Forward {
		err = errors.New("this method takes no forward requests")
	}
	return ticket, err
}

// run calls a handler if the node admits the call. It returns the trailer and the error to answer with.
func (g *serverGuard) run(ctx context.Context, handler func(context.Context, *node.Request) error) (metadata.MD, error) {
	ticket, err := ticketOf(ctx)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	request, err := g.node.Admit(ctx, ticket)
	if refusal, refused := errors.AsType[*guard.Refusal](err); refused {
		return refusalAnswer(refusal)
	}
	return handlerAnswer(request.Run(func(request *node.Request) error {
		return handler(context.WithValue(ctx, requestKey{}, request), request)
	}))
}

func (g *serverGuard) serveUnary(ctx context.Context, message any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	if g.passesUnguarded(ctx, info.FullMethod) {
		return handler(ctx, message)
	}
	trailer, err := g.run(ctx, func(ctx context.Context, _ *node.Request) (err error) {
		reply, err = handler(ctx, message)
		return err
	})
	if err != nil {
		_ = grpc.SetTrailer(ctx, trailer) // it fails only if the caller has gone
		return nil, err
	}
	return reply, nil
}

func (g *serverGuard) serveStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if g.passesUnguarded(stream.Context(), info.FullMethod) {
		return handler(service, stream)
	}
	trailer, err := g.run(stream.Context(), func(ctx context.Context, request *node.Request) error {
		if err := stream.SendHeader(metadata.Pairs(admittedKey, "1")); err != nil {
			return err
		}
		ctx, stop := untilInterrupted(ctx, request)
		defer stop()
		err := handler(service, &guardedStream{ServerStream: stream, ctx: ctx, request: request})
		// A handler that returns nil once its context has ended must not pass for complete.
		return cmp.Or(interruptionOf(ctx), err)
	})
	stream.SetTrailer(trailer)
	return err
}

// untilInterrupted returns a context that ends once the node has waited streamGrace for a request.
func untilInterrupted(parent context.Context, request *node.Request) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-request.Awaited():
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(streamGrace):
			cancel(ErrInterrupted)
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		cancel(nil)
		watcher.Wait()
	}
}

func interruptionOf(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), ErrInterrupted) {
		return ErrInterrupted
	}
	return nil
}

// guardedStream passes no message once the lease has run out, and blocks no longer than ctx lasts.
type guardedStream struct {
	grpc.ServerStream
	ctx     context.Context
	request *node.Request
}

func (s *guardedStream) Context() context.Context { return s.ctx }

func (s *guardedStream) SendMsg(message any) error {
	if err := s.request.Check(); err != nil {
		return err
	}
	return untilDone(s.ctx, func() error { return s.ServerStream.SendMsg(message) })
}

func (s *guardedStream) RecvMsg(message any) error {
	if err := untilDone(s.ctx, func() error { return s.ServerStream.RecvMsg(message) }); err != nil {
		return err
	}
	return s.request.Done() // in a handler, that only checks the lease
}

// untilDone returns what a stream's operation returns, or why ctx has ended. gRPC gives
// a handler no way to cancel an operation but to return, so one that is given up
// runs until then. No other starts after it.
func untilDone(ctx context.Context, operation func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	result := make(chan error, 1)
	go func() { result <- operation() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
