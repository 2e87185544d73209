package ringgrpc

import (
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ringward/ringward/client/guard"
)

// The metadata of a guarded call.
const (
	// ticketKey is in the request, and has what guard.Ticket.Encode returns.
	ticketKey = "ringward-ticket"
	// admittedKey is in a stream's header, which the guard sends at once.
	admittedKey = "ringward-admitted"
	// refusedKey is in the trailer of a call that had no effect, and has the Refusal's Epoch.
	refusedKey = "ringward-refused"
	// unknownKey is in the trailer of a call that may have taken effect, and that
	// failed for a reason which may pass.
	unknownKey = "ringward-unknown"
	// interruptedValue is its value if the guard has ended a stream.
	interruptedValue = "interrupted"
)

// ErrInterrupted ends a stream whose node had to let go of it, because its range is moving
// or the node is stopping. What the handler received before may have taken effect, so
// it wraps guard.ErrUnknown. Open the stream again, and it goes to whoever owns the key.
var ErrInterrupted = fmt.Errorf("%w: the stream was ended, since its range is moving or its node is stopping", guard.ErrUnknown)

// refusalAnswer returns the trailer and the error with which the guard refuses a call.
func refusalAnswer(refusal *guard.Refusal) (metadata.MD, error) {
	return metadata.Pairs(refusedKey, strconv.FormatUint(refusal.Epoch, 10)), status.Error(codes.FailedPrecondition, refusal.Reason)
}

// handlerAnswer is refusalAnswer for the outcome of a call that was admitted.
//
// An unknown outcome does not get the code Unavailable. Proxies and retry policies send
// such a call again, and would so make a write twice.
func handlerAnswer(err error) (metadata.MD, error) {
	_, refusedByAnother := errors.AsType[*guard.Refusal](err)
	switch {
	case errors.Is(err, ErrInterrupted):
		return metadata.Pairs(unknownKey, interruptedValue), status.Error(codes.Unknown, ErrInterrupted.Error())
	case errors.Is(err, guard.ErrUnknown):
		return metadata.Pairs(unknownKey, "1"), status.Error(codes.Unknown, err.Error())
	case refusedByAnother:
		// If it came from a Conn it has a status of its own, which says nothing of this call.
		return nil, status.Error(codes.Unknown, err.Error())
	}
	return nil, err
}

// outcome is what gRPC tells about a call that failed.
type outcome struct {
	node string
	err  error
	// sent is false if no attempt can have reached a handler.
	sent    bool
	trailer metadata.MD
}

// asError returns a refusal, an unknown outcome, or the node's last word. A status code
// alone never makes a refusal: gRPC gives Unavailable both when it cannot connect and when
// the connection breaks after the handler has run.
func (o outcome) asError() error {
	st := status.Convert(o.err)
	unknown := valueOf(o.trailer, unknownKey)
	epoch, noEpoch := strconv.ParseUint(valueOf(o.trailer, refusedKey), 10, 64)
	failure := &callError{node: o.node, status: st}
	switch {
	case unknown == interruptedValue:
		failure.cause = ErrInterrupted
	case unknown != "":
		failure.cause = guard.ErrUnknown
	case noEpoch == nil:
		failure.cause = &guard.Refusal{Epoch: epoch, Reason: st.Message()}
	case !o.sent && mayPass(st.Code()):
		failure.cause = &guard.Refusal{Reason: st.Message()}
	case o.sent && mayFollowAnEffect(st.Code()):
		failure.cause = guard.ErrUnknown
		failure.final = !mayPass(st.Code())
	default:
		return o.err
	}
	return failure
}

// mayPass reports whether a code is one that a lost connection or a timeout gives.
func mayPass(code codes.Code) bool {
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}

// mayFollowAnEffect reports whether a code can end a call whose handler has done its
// work. gRPC itself gives ResourceExhausted for an answer that is too large, and Internal
// for one that it cannot encode or decode.
func mayFollowAnEffect(code codes.Code) bool {
	switch code {
	case codes.Unknown, codes.Internal, codes.ResourceExhausted, codes.DataLoss:
		return true
	default:
		return mayPass(code)
	}
}

// callError is both a gRPC status, and a *guard.Refusal or guard.ErrUnknown.
type callError struct {
	node   string
	status *status.Status
	cause  error
	final  bool
}

func (e *callError) Error() string {
	if errors.Is(e.cause, guard.ErrUnknown) && !errors.Is(e.cause, ErrInterrupted) {
		return fmt.Sprintf("node %s: %v: %s: %q", e.node, e.cause, e.status.Code(), e.status.Message())
	}
	return fmt.Sprintf("node %s: %v", e.node, e.cause)
}

func (e *callError) Unwrap() error { return e.cause }

// GRPCStatus is for status.Code and status.FromError.
func (e *callError) GRPCStatus() *status.Status { return e.status }

// Final tells package call that asking again would give the same error.
func (e *callError) Final() bool { return e.final }

// valueOf returns a key's first value, or "".
func valueOf(md metadata.MD, key string) string {
	if values := md[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}
