package agent

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const token = "0123456789abcdef"

func noCertificate() *tls.Certificate { return nil }

func TestAgentsTrustEachOtherByTLSAndAToken(t *testing.T) {
	t.Parallel()
	// It is started only for its certificate, which is for 127.0.0.1.
	issuer := httptest.NewTLSServer(http.NotFoundHandler())
	defer issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	secure := func(tokens ...string) func(*Config) {
		return func(c *Config) {
			c.Certificate = func() *tls.Certificate { return &issuer.TLS.Certificates[0] }
			c.PeerRoots, c.PeerTokens, c.Local, c.Node.Dir = roots, tokens, "127.0.0.1:0", t.TempDir()
		}
	}
	f := newFleet(t, exclusive())
	f.http.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
	a := f.start("a", secure(token, token+"new"))
	f.putAll(a, "before")
	b := f.start("b", secure(token+"new", token)) // halfway through a change of token
	f.requireAll(b, "before")

	atB := "/key/" + f.keyOf("b")
	assert.Empty(t, f.echo(http.MethodPost, a.URL+atB, "", http.Header{"Authorization": {"Bearer " + token}}).Header.Get("Authorization"))
	assert.Equal(t, "mine", f.echo(http.MethodPost, a.LocalURL+atB, "", http.Header{"Authorization": {"mine"}}).Header.Get("Authorization"))
	for _, path := range []string{atB, "/kv/k", "/lookup?key=k", relayPath, "/ringward/v1/copy", "/ringward/v1/records/get"} {
		for _, given := range []string{"", "Bearer ", "Bearer " + token[1:], "Basic " + token} {
			assert.Equal(t, http.StatusUnauthorized, f.send(http.MethodPost, b.URL+path, "", http.Header{"Authorization": {given}}).status, path)
		}
	}
	assert.Equal(t, http.StatusOK, f.send(http.MethodGet, b.URL+readyPath, "", nil).status)
	assert.Equal(t, http.StatusNotFound, f.send(http.MethodPost, b.LocalURL+"/ringward/v1/copy", "", nil).status)
}

func TestNothingLeavesTheMachineWithoutTLS(t *testing.T) {
	// Without an inner transport, nothing can be dialled.
	_, err := peerTransport{tokens: []string{token}}.RoundTrip(httptest.NewRequest(http.MethodGet, "http://10.0.0.1:8001/", nil)) //nolint:bodyclose // there is none
	require.ErrorContains(t, err, "must start with https://")
}

// A machine's own name often resolves to loopback. No agent would call it without TLS,
// and none without a token would answer to it.
func TestANameThatOnlyResolvesToLoopbackIsRefused(t *testing.T) {
	resolved := net.IPv4(127, 0, 1, 1)
	assert.ErrorContains(t, (&Config{Listen: "w1.test:8001"}).checkLoopbackName(resolved), "give 127.0.1.1:8001")
	assert.NoError(t, (&Config{Listen: "localhost:8001"}).checkLoopbackName(resolved))
	assert.NoError(t, (&Config{Listen: "w1.test:8001", Certificate: noCertificate, PeerTokens: []string{token}}).checkLoopbackName(resolved))
}
