package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestRefusesToStartUnprotected(t *testing.T) {
	dir := t.TempDir()
	good := filepath.Join(dir, "good")
	empty := filepath.Join(dir, "empty")
	cert, key := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	c, _, err := access.New("me", access.Operator, nil)
	require.NoError(t, err)
	require.NoError(t, access.Add(good, c))
	require.NoError(t, os.WriteFile(empty, []byte(`{"format":1,"credentials":[]}`), 0o600))
	writeCertificate(t, cert, key, 1)
	// No store opens under a file, so a config that got past the check could still not listen.
	unusable := filepath.Join(good, "data")
	for _, listen := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		for want, config := range map[string]server.Config{
			"needs credentials":     {},
			"so it needs cred":      {CertFile: cert, KeyFile: key},
			"it needs credentials":  {BehindTLSProxy: true},
			"needs TLS":             {CredentialsFile: good},
			"no credential in":      {CredentialsFile: empty, BehindTLSProxy: true},
			"there is no cred":      {CredentialsFile: good + ".missing", BehindTLSProxy: true},
			"not a good credential": {CredentialsFile: cert, BehindTLSProxy: true},
			"both --tls-cert":       {CredentialsFile: good, CertFile: cert},
			"with key":              {CredentialsFile: good, CertFile: cert, KeyFile: good},
			"not a directory":       {CredentialsFile: good, BehindTLSProxy: true},
			"a directory":           {CredentialsFile: good, CertFile: cert, KeyFile: key},
		} {
			config.Listen = listen
			config.Store.DataDir = unusable
			_, err := server.Start(t.Context(), config)
			assert.ErrorContains(t, err, want, listen)
		}
	}
	config := server.Config{Listen: "127.0.0.1:0", BehindTLSProxy: true}
	config.Store.DataDir = filepath.Join(dir, "data")
	_, err = server.Start(t.Context(), config)
	assert.ErrorContains(t, err, "behind a proxy, so it needs credentials")
	assert.NoDirExists(t, config.Store.DataDir)
}

func TestLoopbackRefusesWebPages(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, header := range []string{
		"Host: evil.test", "Host: evil.test:7400", "Host: localhost.evil.test", "Host: 127.0.0.1.evil.test", "Host: 0.0.0.0:7400",
		"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://evil.test", "Origin: null", "Origin: http://localhost:1",
		"X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 127.0.0.1, 192.0.2.1", "Forwarded: for=192.0.2.1",
	} {
		for route := range routes {
			assert.Equal(t, 403, s.call("", fillPath.Replace(route), `{"leave":["a"]}`, header, "Content-Type: text/plain").status, "%s with %s", route, header)
		}
	}
	r, err := s.Admin.Ring(t.Context(), "r")
	require.NoError(t, err)
	assert.Len(t, r.Nodes, 2)

	for _, header := range []string{
		"Host: localhost", "Host: LocalHost:9", "Host: [::1]:7400", "Host: 127.0.0.1", "X-Forwarded-For: 127.0.0.1",
		"Sec-Fetch-Site: same-origin", "Sec-Fetch-Site: none", "Origin: " + s.URL,
	} {
		assert.Equal(t, 200, s.call("", "POST /v1/rings/r/lookup", `{"keys":["k"]}`, header).status, header)
	}
	link := []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}
	assert.Equal(t, 200, s.call("", "GET /", "", link...).status)
	assert.Equal(t, 403, s.call("", "GET /v1/rings", "", link...).status)
	assert.Equal(t, 200, statusOn(t, s.dial("GET /readyz HTTP/1.0\n\n")), "a probe with no Host")
	assert.Contains(t, s.call("", "GET /v1/whoami", "").body, `"role":"operator"`)
	for _, path := range []string{"/v1/rings", "/v1/rings/r/lookup", "/nowhere"} {
		assert.Equal(t, "nosniff", s.call("", "GET "+path, "").header.Get("X-Content-Type-Options"), path)
	}
}

func TestProxyMustBeDeclared(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	proxied := []string{"Host: rings.test", "X-Forwarded-For: 192.0.2.1"}
	assert.Contains(t, s.call("reader", "GET /v1/rings", "", proxied...).body, "--behind-tls-proxy")
	s.Config.BehindTLSProxy = true
	s.Restart()
	assert.Equal(t, 200, s.call("reader", "GET /v1/rings", "", proxied...).status)
	assert.Equal(t, 200, s.call("", "GET /readyz", "", proxied...).status)
	assert.Equal(t, 401, s.call("", "GET /v1/rings", "").status, "loopback is not trusted either")
	assert.Equal(t, 403, s.call("reader", "GET /v1/rings", "", "Sec-Fetch-Site: cross-site").status)
}

// writeCertificate writes a self-signed certificate for localhost.
func writeCertificate(t *testing.T, certFile, keyFile string, serial int64) *x509.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return cert
}

func trusting(certs ...*x509.Certificate) *http.Client {
	roots := x509.NewCertPool()
	for _, cert := range certs {
		roots.AddCert(cert)
	}
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "localhost"}}}
}

func TestCertificateIsRenewedInPlace(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	cert, key := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	old, renewed := writeCertificate(t, cert, key, 1), writeCertificate(t, cert+".new", key+".new", 2)
	s.Config.CertFile, s.Config.KeyFile = cert, key
	s.Config.PeerTimeout = time.Second
	s.Restart()
	secure := trusting(old, renewed)
	serial := func() int64 {
		response, err := secure.Get("https://" + s.Config.Listen + "/readyz")
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, 200, response.StatusCode)
		return response.TLS.PeerCertificates[0].SerialNumber.Int64()
	}
	assert.EqualValues(t, 1, serial())
	assert.Equal(t, 400, statusOn(t, s.dial("GET /readyz HTTP/1.0\n\n")), "plain HTTP is not served")
	silent := s.dial("")

	// The new certificate comes before its key.
	require.NoError(t, os.Rename(cert+".new", cert))
	require.Eventually(t, func() bool {
		assert.EqualValues(t, 1, serial())
		return strings.Contains(s.log.String(), "keeping the last good certificate")
	}, ringtest.Patience, 5*tick)
	require.NoError(t, os.Rename(key+".new", key))
	require.Eventually(t, func() bool { return serial() == 2 }, ringtest.Patience, 5*tick)
	requireClosed(t, silent)
}

func requireClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	buffer := make([]byte, 64<<10)
	for {
		if _, err := conn.Read(buffer); err != nil {
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
			return
		}
	}
}
