package server_test

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/openapitest"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

const tick = 10 * time.Millisecond

// testServer is a coordinator with its log at hand.
type testServer struct {
	*ringtest.Server
	t      testing.TB
	log    logBuffer
	client *http.Client
	// tokens are by name. They are in file, if the testServer asks for credentials.
	tokens map[string]string
	file   string
}

// start starts a coordinator that asks for no credential, with a timed ring r of two nodes.
func start(t testing.TB, adjust ...func(*server.Config)) *testServer {
	s := &testServer{t: t}
	s.launch(adjust)
	return s
}

// startWithCredentials is start with a credential named after each role.
func startWithCredentials(t testing.TB, adjust ...func(*server.Config)) *testServer {
	s := &testServer{t: t, file: filepath.Join(t.TempDir(), "credentials.json"), tokens: map[string]string{}}
	for _, role := range []access.Role{access.Reader, access.Node, access.Operator} {
		s.addCredential(string(role), role)
	}
	s.launch(adjust)
	return s
}

func (s *testServer) launch(adjust []func(*server.Config)) {
	if t, isTest := s.t.(*testing.T); isTest { // a benchmark would measure the check
		adjust = append(adjust, openapitest.New(t).Install)
	}
	s.Server = ringtest.Start(s.t, append(adjust, func(c *server.Config) {
		c.CredentialsFile = s.file
		c.Log = slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})...)
	s.client = &http.Client{Transport: &http.Transport{}}
	var err error
	s.Admin, err = admin.New(admin.Config{Endpoints: []string{s.URL}, Token: s.tokens["operator"]})
	require.NoError(s.t, err)
	s.t.Cleanup(s.Admin.Close)
	ringtest.Create(s.t, s.Admin, "r", ringtest.Timed(0), "a", "b")
}

// addCredential returns once a coordinator that runs knows the credential.
func (s *testServer) addCredential(name string, role access.Role, rings ...string) {
	c, token, err := access.New(name, role, rings)
	require.NoError(s.t, err)
	require.NoError(s.t, access.Add(s.file, c))
	s.tokens[name] = token
	if s.Server != nil {
		s.awaitStatus(name, http.StatusOK)
	}
}

func (s *testServer) awaitStatus(name string, status int) {
	require.Eventually(s.t, func() bool { return s.call(name, "GET /v1/whoami", "").status == status }, ringtest.Patience, tick)
}

type reply struct {
	status int
	header http.Header
	body   string
}

// call sends "METHOD /path" as a credential, if one is named, with headers given as "Name: value".
func (s *testServer) call(as, line, body string, headers ...string) reply {
	s.t.Helper()
	response := s.send(as, line, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return reply{status: response.StatusCode, header: response.Header, body: string(text)}
}

func (s *testServer) send(as, line, body string, headers ...string) *http.Response {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ringtest.Context(s.t), method, s.URL+path, strings.NewReader(body))
	require.NoError(s.t, err)
	if as != "" {
		request.Header.Set("Authorization", "Bearer "+s.tokens[as])
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := s.client.Do(request)
	require.NoError(s.t, err)
	return response
}

// dial sends raw text, in which each \n stands for \r\n.
func (s *testServer) dial(text string) net.Conn {
	conn, err := net.Dial("tcp", s.Config.Listen)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(ringtest.Patience)))
	_, err = io.WriteString(conn, strings.ReplaceAll(text, "\n", "\r\n"))
	require.NoError(s.t, err)
	return conn
}

func statusOn(t testing.TB, conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// awaitMetric waits for a series, with its value, to be among the metrics.
func (s *testServer) awaitMetric(as, line string) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return strings.Contains(s.call(as, "GET /metrics", "").body, "\n"+line+"\n") }, ringtest.Patience, tick, line)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
