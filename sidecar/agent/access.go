package agent

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const (
	peerIdleTimeout = time.Minute
	peerDialTimeout = 3 * time.Second
)

// goodToken is the bearer token of RFC 6750, and long enough that it need not be guessable.
var goodToken = regexp.MustCompile(`^[A-Za-z0-9._~+/=-]{16,}$`)

func checkTokens(tokens []string) error {
	for i, token := range tokens {
		if !goodToken.MatchString(token) {
			return fmt.Errorf("peer token %d must have 16 or more letters, digits and -._~+/=: make one with 'openssl rand -hex 32'", i+1)
		}
	}
	return nil
}

// hasToken takes the same time whichever bytes of a token are wrong.
func hasToken(r *http.Request, tokens []string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	givenSum := sha256.Sum256([]byte(given))
	matches := 0
	for _, token := range tokens {
		sum := sha256.Sum256([]byte(token))
		matches |= subtle.ConstantTimeCompare(givenSum[:], sum[:])
	}
	return strings.EqualFold(scheme, "Bearer") && matches == 1
}

// isFromWebPage reports whether a browser on this machine was made to call an agent that
// asks for no token: by another site's page, or under a name that resolves to loopback.
func isFromWebPage(r *http.Request) bool {
	hasForeignName := r.Host != "" && !isLoopback((&url.URL{Host: r.Host}).Hostname())
	asWrite := http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	return hasForeignName || new(http.CrossOriginProtection).Check(&asWrite) != nil
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (c *Config) serverTLS() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.Certificate(), nil },
	}
}

// peerTransport calls other agents. It adds the token, and sends nothing off this
// machine without TLS, whatever address a member has in the ring.
type peerTransport struct {
	*http.Transport
	tokens []string
}

func newPeerTransport(c *Config) peerTransport {
	return peerTransport{tokens: c.PeerTokens, Transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: peerDialTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: c.PeerRoots},
		TLSHandshakeTimeout: readTimeout,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     peerIdleTimeout,
		DisableCompression:  true,
	}}
}

func (t peerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" && !isLoopback(r.URL.Hostname()) {
		if r.Body != nil {
			r.Body.Close()
		}
		// A failure to dial tells callers that nothing was sent.
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: fmt.Errorf("%s is not on loopback, so its address in the ring must start with https://", r.URL.Host)}
	}
	if len(t.tokens) > 0 {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+t.tokens[0])
	}
	return t.Transport.RoundTrip(r)
}
