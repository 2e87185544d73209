package ringgrpc

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ringward/ringward/client/guard"
)

// route says where a call goes. It has either a ticket, or a key and an op.
type route struct {
	ticket *guard.Ticket
	key    string
	op     guard.Op
}

// routeKey is the context key of a route.
type routeKey struct{}

func routeOf(ctx context.Context) route {
	r, _ := ctx.Value(routeKey{}).(route)
	return r
}

// Read returns a context whose calls on a Conn go to a key's owner on an exclusive ring.
// They are made again after a refusal or a lost answer.
func Read(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, routeKey{}, route{key: key, op: guard.Read})
}

// Write is Read for calls that change something. They are made again only after a refusal.
func Write(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, routeKey{}, route{key: key, op: guard.Write})
}

// WithTicket returns a context whose calls are made once, with this ticket. Use it in the
// functions that you give to package call, such as those of a Quorum.
func WithTicket(ctx context.Context, ticket guard.Ticket) context.Context {
	return context.WithValue(ctx, routeKey{}, route{ticket: &ticket})
}

// DialOptions returns the interceptors that send the ticket of WithTicket, and turn a
// failure into a *guard.Refusal or guard.ErrUnknown. A Conn has them; they are for
// connections that you keep yourself. Give them last.
//
// They also turn retry policies off, which would send a write again after its handler has
// run. gRPC's transparent retries stay: it makes those only for a call that never left,
// or that the server has declared unprocessed by GOAWAY or REFUSED_STREAM.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDisableRetry(),
		grpc.WithChainUnaryInterceptor(sendUnary),
		grpc.WithChainStreamInterceptor(sendStream),
	}
}

// outgoing replaces any ticket that a handler has passed on from its own caller.
func outgoing(ctx context.Context, ticket *guard.Ticket) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx)
	md = md.Copy()
	md.Set(ticketKey, ticket.Encode())
	return metadata.NewOutgoingContext(ctx, md)
}

func sendUnary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ticket := routeOf(ctx).ticket
	if ticket == nil {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	var trailer metadata.MD
	// gRPC fills the peer in if, and only if, the last attempt was put on a connection.
	// Any attempt before it was retried transparently, and so was not processed.
	var server peer.Peer
	options = append([]grpc.CallOption{grpc.Trailer(&trailer), grpc.Peer(&server)}, options...)
	err := invoke(outgoing(ctx, ticket), method, request, reply, conn, options...)
	if err == nil {
		return nil
	}
	return outcome{node: ticket.Node, err: err, sent: server.Addr != nil, trailer: trailer}.asError()
}

// sendStream returns once the node has admitted the stream. So a refusal comes before
// any message is sent, and nothing need be kept for another attempt.
func sendStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	ticket := routeOf(ctx).ticket
	if ticket == nil {
		return open(ctx, desc, conn, method, options...)
	}
	ctx, cancel := context.WithCancel(outgoing(ctx, ticket))
	var server peer.Peer
	options = append([]grpc.CallOption{grpc.Peer(&server), grpc.OnFinish(func(error) { cancel() })}, options...)
	opened, err := open(ctx, desc, conn, method, options...)
	if err != nil {
		cancel()
		return nil, outcome{node: ticket.Node, err: err}.asError()
	}
	header, _ := opened.Header() // RecvMsg has the error
	if valueOf(header, admittedKey) != "" {
		return &callersStream{ClientStream: opened, node: ticket.Node}, nil
	}
	defer cancel()
	err = opened.RecvMsg(new(emptypb.Empty))
	if err == nil || errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("node %s answered %s without a guard: its server needs ringgrpc.ServerOptions", ticket.Node, method)
	}
	return nil, outcome{node: ticket.Node, err: err, sent: server.Addr != nil, trailer: opened.Trailer()}.asError()
}

// callersStream is a stream that a node has admitted.
type callersStream struct {
	grpc.ClientStream
	node string
}

func (s *callersStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return outcome{node: s.node, err: err, sent: true, trailer: s.Trailer()}.asError()
}

func (s *callersStream) SendMsg(message any) error {
	err := s.ClientStream.SendMsg(message)
	if err == nil || errors.Is(err, io.EOF) { // after io.EOF, RecvMsg has the error
		return err
	}
	return outcome{node: s.node, err: err, sent: true}.asError()
}
