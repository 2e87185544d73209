package api

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/refusal"
)

// checkOrigin refuses a request that a web page of another site makes. Any body is
// taken for JSON, so a form on such a page could otherwise make a change.
func (s *server) checkOrigin(r *http.Request, need access.Role) error {
	if s.localOnly || s.keyring.Unauthenticated() != nil {
		if err := checkLocal(r); err != nil {
			return err
		}
	}
	if header(r, "Sec-Fetch-Site") == "" && header(r, "Origin") == "" {
		return nil // no browser, or one that reads from the same origin
	}
	followsLink := r.Method == http.MethodGet && header(r, "Sec-Fetch-Dest") == "document"
	if followsLink && need == access.Anyone {
		return nil // any site may link to the console
	}
	// net/http lets reads pass, but another site could time them, or use up the watchers.
	asWrite := http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	if s.origins.Check(&asWrite) != nil {
		return refusal.Forbidden.Errorf("a request that a page of another origin makes is refused: use the console at /, or a client that is not a browser")
	}
	return nil
}

// checkLocal refuses two kinds of request that reach loopback from elsewhere: one
// from a page whose name has been made to resolve to loopback (DNS rebinding), and
// one that a proxy says it has passed on.
func checkLocal(r *http.Request) error {
	const wayOut = "to serve others through a proxy, start the coordinator with --credentials and --behind-tls-proxy"
	// Browsers always send a Host. Some health probes do not.
	host := (&url.URL{Host: r.Host}).Hostname()
	if r.Host != "" && !wire.IsLoopback(host) {
		return refusal.Forbidden.Errorf("the Host header %.80q is not this machine's: use localhost or a loopback address; %s", r.Host, wayOut)
	}
	if isForwarded(r) {
		return refusal.Forbidden.Errorf("this coordinator serves only its own machine; %s", wayOut)
	}
	return nil
}

func isForwarded(r *http.Request) bool {
	for _, line := range r.Header["X-Forwarded-For"] {
		for hop := range strings.SplitSeq(line, ",") {
			if !wire.IsLoopback(strings.TrimSpace(hop)) {
				return true
			}
		}
	}
	return header(r, "Forwarded") != ""
}

// header is r.Header.Get for a name that is canonical already.
func header(r *http.Request, name string) string {
	if values := r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
