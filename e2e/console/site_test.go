package console_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringstore/peercert"
)

// site is Ringward as it is deployed: a cluster of three coordinators that ask for credentials, behind
// an nginx that provides TLS. Each is a process.
type site struct {
	*membertest.Cluster
	t *testing.T
	// url is nginx's.
	url   string
	token string
	admin *admin.Client
}

func startSite(t *testing.T) *site {
	fleettest.Program(t, "nginx")
	credentials := filepath.Join(t.TempDir(), "credentials")
	s := &site{Cluster: membertest.New(t), t: t, token: addCredential(t, credentials, "omar", access.Operator)}
	certs := t.TempDir()
	for _, m := range s.Members {
		issued, err := peercert.Issue(certs, []string{m.Peer})
		require.NoError(t, err)
		m.Flags = []string{"--credentials", credentials, "--behind-tls-proxy", "--peer-certs", string(issued[0].Dir)}
		m.Admin = s.dial(m.URL)
	}
	s.Start()
	s.admin = s.dial(s.URLs()...)
	s.url = startNginx(t, s.URLs())
	return s
}

func (s *site) dial(urls ...string) *admin.Client {
	client, err := admin.New(admin.Config{Endpoints: urls, Token: s.token})
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

// addCredential returns the new token.
func addCredential(t *testing.T, file, name string, role access.Role) string {
	credential, token, err := access.New(name, role, nil)
	require.NoError(t, err)
	require.NoError(t, access.Add(file, credential))
	return token
}

// nginxSite has the location of docs/access.md. It takes the coordinators in turn.
const nginxSite = `upstream coordinators { %s }
server {
    listen %s ssl;
    ssl_certificate %s;
    ssl_certificate_key %s;
    location / {
        proxy_pass http://coordinators;
        proxy_http_version 1.1;
        proxy_set_header Host $http_host;
        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        proxy_read_timeout 11m;
        client_max_body_size 8m;
    }
}
`

// startNginx returns its URL.
func startNginx(t *testing.T, endpoints []string) string {
	var servers strings.Builder
	for _, endpoint := range endpoints {
		fmt.Fprintf(&servers, "server %s max_fails=0; ", strings.TrimPrefix(endpoint, "http://"))
	}
	addr := addrtest.Free(t)
	certFile, keyFile := writeCertificate(t)
	fleettest.StartNginxOn(t, addr, fmt.Sprintf(nginxSite, &servers, addr, certFile, keyFile))
	return "https://" + addr
}

// writeCertificate saves the certificate of httptest's servers.
func writeCertificate(t *testing.T) (certFile, keyFile string) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	dir := t.TempDir()
	certFile, keyFile = filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

// startNode runs a node of the example store as a process, in ring "kv".
func (s *site) startNode(id string) *processtest.Process {
	program := processtest.Build(s.t, "github.com/ringward/ringward/examples/kv/cmd/kv")
	return processtest.Spawn(s.t, "env", "RINGWARD_TOKEN="+s.token,
		program, "--server", strings.Join(s.URLs(), ","), "--id", id, "--listen", addrtest.Loopback(), "--dir", s.t.TempDir())
}
