package ringgrpc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Nodes call each other by HTTP requests to Node.Peers. Here each of those is one gRPC
// stream, so that copies, forwarded writes and repair have a single implementation:
//
//	service ringward.v1.Peers {
//	  rpc Exchange(stream google.protobuf.BytesValue) returns (stream google.protobuf.BytesValue);
//	}
//
// The messages are the two bodies, in pieces. The rest is in the request's metadata
// and the answer's header.
const (
	peersService = "ringward.v1.Peers"
	// PeersMethod is what nodes call on each other. It gives access to all of the data.
	PeersMethod = "/" + peersService + "/Exchange"

	pathKey   = "ringward-path"
	statusKey = "ringward-status"
	// headerPrefix comes before the name of each HTTP header.
	headerPrefix = "ringward-http-"

	// pieceSize is far below the 4 MB that gRPC takes in a message by default.
	pieceSize = 128 << 10
)

var exchange = grpc.StreamDesc{StreamName: "Exchange", ClientStreams: true, ServerStreams: true}

func toMetadata(header http.Header, key, value string) metadata.MD {
	md := metadata.Pairs(key, value)
	for name, values := range header {
		md.Set(headerPrefix+name, values...)
	}
	return md
}

func toHeader(md metadata.MD) http.Header {
	header := http.Header{}
	for key, values := range md {
		if name, isHeader := strings.CutPrefix(key, headerPrefix); isHeader {
			header[http.CanonicalHeaderKey(name)] = values
		}
	}
	return header
}

// pieceWriter sends a body as messages.
type pieceWriter struct{ send func(message any) error }

func (w pieceWriter) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, pieceSize) {
		// gRPC may still use a message after it is sent.
		if err := w.send(wrapperspb.Bytes(bytes.Clone(piece))); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

// pieceReader reads what a pieceWriter sent.
type pieceReader struct {
	receive func(message any) error
	unread  []byte
	err     error
}

func (r *pieceReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		piece := new(wrapperspb.BytesValue)
		r.err = r.receive(piece)
		if r.err == nil {
			r.unread = piece.GetValue()
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, r.err
}

// peerTransport is the calling side.
type peerTransport struct{ pool *pool }

func (t peerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	body := cmp.Or[io.ReadCloser](request.Body, http.NoBody)
	defer body.Close()
	// A forwarded write has its handler's context, whose route and metadata are for other calls.
	ctx := context.WithValue(request.Context(), routeKey{}, route{})
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(ctx, toMetadata(request.Header, pathKey, request.URL.RequestURI())))
	stream, err := t.pool.newStream(ctx, cancel, request.URL.Host, &exchange, PeersMethod)
	if err != nil {
		return nil, err
	}
	// io.EOF says that the peer has answered without reading it all.
	if _, err := io.Copy(pieceWriter{stream.SendMsg}, body); err != nil && !errors.Is(err, io.EOF) {
		cancel()
		return nil, err
	}
	_ = stream.CloseSend()       // it always returns nil
	header, _ := stream.Header() // RecvMsg has the error
	code, err := strconv.Atoi(valueOf(header, statusKey))
	if err != nil {
		defer cancel()
		return nil, fmt.Errorf("%s gave no answer to %s: %w", request.URL.Host, PeersMethod, stream.RecvMsg(new(wrapperspb.BytesValue)))
	}
	answer := answerBody{Reader: &pieceReader{receive: stream.RecvMsg}, cancel: cancel}
	return &http.Response{StatusCode: code, Header: toHeader(header), Body: answer, ContentLength: -1, Request: request}, nil
}

type answerBody struct {
	io.Reader
	cancel context.CancelFunc
}

func (b answerBody) Close() error {
	b.cancel()
	return nil
}
