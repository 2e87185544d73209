package guard

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/ringward/ringward/client/internal/exchange"
)

// StatusError is an HTTP answer that is no success, from a node or from whatever
// stands in front of it. From 500 up it wraps ErrUnknown: a write that fails
// halfway may still take effect.
type StatusError struct {
	Node string
	Code int
	// Text is the start of the answer's body, or says where it redirects to.
	Text string
}

func (e *StatusError) Error() string {
	status := fmt.Sprintf("node %s answered %d %s", e.Node, e.Code, http.StatusText(e.Code))
	if e.Text == "" {
		return status
	}
	return fmt.Sprintf("%s: %q", status, e.Text)
}

func (e *StatusError) Unwrap() error {
	if e.Code >= http.StatusInternalServerError {
		return ErrUnknown
	}
	return nil
}

// Temporary reports whether the status is one that a proxy gives while it cannot
// reach the node. Any other is the node's last word.
func (e *StatusError) Temporary() bool {
	return e.Code == http.StatusBadGateway || e.Code == http.StatusServiceUnavailable || e.Code == http.StatusGatewayTimeout
}

// checkReply returns why the reply to req does not count as the node's answer, or
// nil if it does.
func (t Ticket) checkReply(client *http.Client, req *http.Request, reply *http.Response) error {
	epoch, refused := refusalIn(reply.Header)
	unknown := reply.Header.Get(UnknownHeader) != ""
	switch {
	case unknown && reply.StatusCode == http.StatusInternalServerError:
		return t.statusError(reply)
	case unknown:
		return fmt.Errorf("%w: node %s answered %d: %q", ErrUnknown, t.Node, reply.StatusCode, textOf(reply))
	case refused:
		return &Refusal{Epoch: epoch, Reason: textOf(reply)}
	case reply.StatusCode/100 == 2:
		return nil
	case t.saysNoValue(reply):
		handled, err := t.cameFromHandler(client, req, reply)
		if handled || err != nil {
			return err
		}
	}
	return t.statusError(reply)
}

func (t Ticket) statusError(reply *http.Response) *StatusError {
	if to, ok := exchange.Redirect(reply); ok {
		return &StatusError{Node: t.Node, Code: reply.StatusCode, Text: "a redirect to " + to + ", which is never followed: correct the node's address or the path"}
	}
	return &StatusError{Node: t.Node, Code: reply.StatusCode, Text: textOf(reply)}
}

func textOf(reply *http.Response) string {
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 512))
	return strings.TrimSpace(string(text))
}
