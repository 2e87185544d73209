package ringgrpc

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// registerPeers adds the answering side of peerTransport to a server.
func registerPeers(server grpc.ServiceRegistrar, peers http.Handler, log *slog.Logger) {
	desc := exchange
	desc.Handler = func(_ any, stream grpc.ServerStream) (err error) {
		// As under net/http, a Store that panics fails one copy and not the process.
		defer func() {
			why := recover()
			if why == nil {
				return
			}
			if why != http.ErrAbortHandler { //nolint:errorlint // it is a panic's value
				log.Error("a call from another node panicked", "panic", why, "stack", string(debug.Stack()))
			}
			err = status.Error(codes.Internal, "the handler was aborted")
		}()
		return servePeer(peers, stream)
	}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: peersService, Streams: []grpc.StreamDesc{desc}}, nil)
}

func servePeer(peers http.Handler, stream grpc.ServerStream) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	md, _ := metadata.FromIncomingContext(ctx)
	body := &pieceReader{receive: func(message any) error {
		return untilDone(ctx, func() error { return stream.RecvMsg(message) })
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, valueOf(md, pathKey), io.NopCloser(body))
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "%s: %v", pathKey, err)
	}
	request.Header = toHeader(md)
	request.ContentLength = -1

	w := &peerAnswer{stream: stream, header: http.Header{}, readDeadline: newDeadline(cancel), writeDeadline: newDeadline(cancel)}
	defer w.readDeadline.Stop()
	defer w.writeDeadline.Stop()
	w.body = bufio.NewWriterSize(pieceWriter{func(message any) error {
		return untilDone(ctx, func() error { return stream.SendMsg(message) })
	}}, 4<<10)
	peers.ServeHTTP(w, request)
	return w.FlushError()
}

// peerAnswer is the http.ResponseWriter of a call from another node. A deadline that
// passes fails the whole call, which is how a node gets rid of a peer that hangs.
type peerAnswer struct {
	stream grpc.ServerStream
	header http.Header
	begun  bool
	body   *bufio.Writer

	readDeadline, writeDeadline deadline
}

func (w *peerAnswer) Header() http.Header { return w.header }

func (w *peerAnswer) WriteHeader(code int) {
	if !w.begun {
		w.begun = true
		_ = w.stream.SendHeader(toMetadata(w.header, statusKey, strconv.Itoa(code))) // if that fails, so does the body
	}
}

func (w *peerAnswer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

// The rest is for http.ResponseController.

func (w *peerAnswer) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return w.body.Flush()
}

func (w *peerAnswer) SetReadDeadline(at time.Time) error  { return w.readDeadline.set(at) }
func (w *peerAnswer) SetWriteDeadline(at time.Time) error { return w.writeDeadline.set(at) }

// deadline cancels a context when it passes.
type deadline struct{ *time.Timer }

func newDeadline(cancel context.CancelCauseFunc) deadline {
	timer := time.AfterFunc(time.Hour, func() { cancel(os.ErrDeadlineExceeded) })
	timer.Stop()
	return deadline{timer}
}

func (d deadline) set(at time.Time) error {
	if at.IsZero() {
		d.Stop()
	} else {
		d.Reset(time.Until(at))
	}
	return nil
}
