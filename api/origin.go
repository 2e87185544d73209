package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/ringward/ringward/api/access"
)

// checkOrigin stands between a web page and the rings. Any body is taken for
// JSON, so a form on another site could otherwise make a change.
func (s *server) checkOrigin(r *http.Request, need access.Role) error {
	if s.local {
		if err := checkLocal(r); err != nil {
			return err
		}
	}
	if header(r, "Sec-Fetch-Site") == "" && header(r, "Origin") == "" {
		return nil // no browser, or one that reads from the same origin
	}
	if need == access.Anyone && r.Method == http.MethodGet && header(r, "Sec-Fetch-Dest") == "document" {
		return nil // a link to the console
	}
	// net/http lets reads pass, but another site could time them, or use up the watchers.
	asWrite := http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	if s.origins.Check(&asWrite) != nil {
		return forbidden("a request that a page of another origin makes is refused: use the console at /, or a client that is not a browser")
	}
	return nil
}

// checkLocal refuses a page whose own name has been made to resolve to
// loopback, and what a proxy admits to passing on from elsewhere.
func checkLocal(r *http.Request) error {
	const wayOut = "to serve others through a proxy, start the coordinator with --credentials and --behind-tls-proxy"
	// Browsers always send a Host. Some health probes do not.
	if host := (&url.URL{Host: r.Host}).Hostname(); r.Host != "" && !loopback(host) {
		return forbidden("the Host header %.80q is not this machine's: use localhost or a loopback address; %s", r.Host, wayOut)
	}
	proxied := header(r, "Forwarded") != ""
	for _, line := range r.Header["X-Forwarded-For"] {
		for hop := range strings.SplitSeq(line, ",") {
			proxied = proxied || !loopback(strings.TrimSpace(hop))
		}
	}
	if proxied {
		return forbidden("this coordinator serves only its own machine; %s", wayOut)
	}
	return nil
}

func loopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

// header is r.Header.Get for a name that is canonical already.
func header(r *http.Request, name string) string {
	if values := r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
