package guard

import (
	"bytes"
	"io"
	"net/http"
)

// A handler may answer a read with 404 to say that the key has no value. The same
// status from a mux or a proxy says nothing about the key. If that counted, a read
// could miss a write, and a write could take a stamp below the one stored.
//
// node.Guard tells the two apart with HandledHeader. A node of the first release,
// or one in another language, may send no such header. Its 404 counts only if a
// second request shows that the same URL leads to a guard which never sends it.

// maxUnmarkedBody is the most bytes that such a node's 404 may have.
const maxUnmarkedBody = 1 << 20

// saysNoValue reports whether a reply has a status by which a read's handler may
// say that it has no value to send.
func (t Ticket) saysNoValue(reply *http.Response) bool {
	switch reply.StatusCode {
	case http.StatusNotFound, http.StatusGone, http.StatusNotModified:
		return t.Op == Read
	}
	return false
}

// cameFromHandler reports whether a node's handler gave the reply to req. It
// fails if the network keeps it from finding out.
func (t Ticket) cameFromHandler(client *http.Client, req *http.Request, reply *http.Response) (bool, error) {
	if mark := reply.Header.Get(HandledHeader); mark != "" {
		return mark == "1", nil
	}
	// The second request may need the connection that this body is holding.
	content, err := io.ReadAll(io.LimitReader(reply.Body, maxUnmarkedBody+1))
	reply.Body.Close()
	reply.Body = io.NopCloser(bytes.NewReader(content))
	if err != nil || len(content) > maxUnmarkedBody {
		return false, err
	}
	return t.reachesUnmarkedGuard(client, req)
}

// reachesUnmarkedGuard sends req again, without its body and for another ring.
// Every guard refuses that at once, so no handler runs.
func (t Ticket) reachesUnmarkedGuard(client *http.Client, req *http.Request) (bool, error) {
	probe := req.Clone(req.Context())
	probe.Body, probe.GetBody, probe.ContentLength = nil, nil, 0
	t.UID = "not-" + t.UID
	reply, err := t.send(client, probe)
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	if err := t.statusError(reply); err.Temporary() {
		return false, err
	}
	_, refused := refusalIn(reply.Header)
	return refused && reply.Header.Get(HandledHeader) == "", nil
}
