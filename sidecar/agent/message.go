package agent

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ringward/ringward/client/guard"
)

// request is a caller's, as the application is to get it. It is read whole, so it can
// be sent again after a refusal.
type request struct {
	method string
	// target is the path and the query.
	target *url.URL
	header http.Header
	body   []byte
}

// answer is the application's, or the agent's in its place.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// newRequest takes all from the caller but what only an agent may say to its application.
func newRequest(method, target string, header http.Header, body []byte) (request, error) {
	parsed, err := url.ParseRequestURI(target)
	if err != nil || !strings.HasPrefix(target, "/") {
		return request{}, refuse(http.StatusBadRequest, "%.80q is no path", target)
	}
	if method == http.MethodConnect || header.Get("Upgrade") != "" && !isH2CUpgrade(header) {
		return request{}, refuse(http.StatusNotImplemented, "an agent passes on single requests, and no tunnel or WebSocket")
	}
	if mayReachControlPath(parsed.Path) {
		return request{}, refuse(http.StatusForbidden, `a path with the segment "ringward" is only for the agent's own calls`)
	}
	return request{method: method, target: parsed, header: endToEnd(header), body: body}, nil
}

// isH2CUpgrade reports an offer that some clients make with every request, and that may be ignored.
func isH2CUpgrade(header http.Header) bool { return header.Get("Upgrade") == "h2c" }

// mayReachControlPath looks at every segment, since a server may resolve "..", merge
// slashes, ignore letter case, or cut a parameter off at a semicolon.
func mayReachControlPath(path string) bool {
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
	return slices.ContainsFunc(segments, func(segment string) bool { return strings.EqualFold(segment, "ringward") })
}

// hopHeaders belong to one connection, or describe a body as it was sent there.
var hopHeaders = []string{
	"Connection", "Content-Length", "Expect", "Http2-Settings", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
	"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// endToEnd returns the headers that pass between a caller and an application. None of
// Ringward's do, so neither side can speak for an agent.
func endToEnd(header http.Header) http.Header {
	passed := make(http.Header, len(header))
	for name, values := range header {
		if !isRingwardHeader(name) && !slices.Contains(hopHeaders, name) {
			passed[name] = values
		}
	}
	for _, line := range header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			passed.Del(strings.TrimSpace(name))
		}
	}
	return passed
}

// isRingwardHeader does not ask for the hyphen, since CGI and WSGI take Ringward_Fence
// for Ringward-Fence.
func isRingwardHeader(name string) bool {
	const prefix = "Ringward"
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

func (r request) op() guard.Op {
	switch r.method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return guard.Read
	}
	return guard.Write
}

// unknownAnswer says that a request failed, and may have taken effect.
func unknownAnswer(status int, why error) answer {
	header := http.Header{guard.UnknownHeader: {"1"}, "Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}}
	return answer{status: status, header: header, body: []byte(why.Error() + "\n")}
}

func (a answer) write(w http.ResponseWriter) {
	header := w.Header()
	header["Content-Type"] = nil // or net/http would guess one
	for name, values := range a.header {
		header[name] = values
	}
	if len(a.body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(a.body)))
	}
	startWriting(w)
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body)
}
