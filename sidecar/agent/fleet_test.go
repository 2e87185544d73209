package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const ringName = "r"

// fleet is a real coordinator with one ring.
type fleet struct {
	t           testing.TB
	coordinator *ringtest.Server
	client      *client.Client
	http        *http.Client
}

// exclusive has a lease that outlasts any test, so nothing happens by its running out.
func exclusive() change.Settings {
	return change.Settings{Handoff: ring.Exclusive, Partitions: 8, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(5 * time.Minute))}}
}

func newFleet(t testing.TB, settings change.Settings) *fleet {
	f := &fleet{t: t, coordinator: ringtest.Start(t)}
	ringtest.Create(t, f.coordinator.Admin, ringName, settings)
	f.client = ringtest.Dial(t, client.Config{Endpoints: []string{f.coordinator.URL}, Ring: ringName})
	f.http = &http.Client{
		Transport:     &http.Transport{DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(f.http.CloseIdleConnections)
	return f
}

// testAgent is an agent with its application, unless that is its child.
type testAgent struct {
	*Agent
	app    *testApp
	stop   context.CancelFunc
	output *output
}

// output is an agent's log, and what its child prints.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (f *fleet) config(id string) Config {
	return Config{Node: node.Config{Endpoints: []string{f.coordinator.URL}, Ring: ringName, ID: id}, Listen: "127.0.0.1:0"}
}

// launch starts an agent, and waits for nothing.
func (f *fleet) launch(id string, app *testApp, adjust ...func(*Config)) *testAgent {
	a := &testAgent{app: app, output: &output{}}
	config := f.config(id)
	if app != nil {
		server := httptest.NewServer(app)
		f.t.Cleanup(server.Close)
		config.App = server.URL
	}
	config.Node.Logger = slog.New(slog.NewTextHandler(a.output, nil))
	config.Stdout, config.Stderr = a.output, a.output
	for _, change := range adjust {
		change(&config)
	}
	var ctx context.Context
	ctx, a.stop = context.WithCancel(context.Background())
	var err error
	a.Agent, err = Start(ctx, config)
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		a.stop()
		_ = a.Wait()
		if f.t.Failed() {
			f.t.Logf("agent %s said:\n%s", id, a.output)
		}
	})
	return a
}

// start returns once a new agent has joined, and its join has ended.
func (f *fleet) start(id string, adjust ...func(*Config)) *testAgent {
	a := f.launch(id, &testApp{}, adjust...)
	f.awaitReady(a)
	return a
}

func (f *fleet) awaitReady(a *testAgent) {
	f.t.Helper()
	f.until("ready", func() bool { return f.send(http.MethodGet, a.LocalURL+readyPath, "", nil).status == http.StatusOK })
	ringtest.Until(f.t, f.client, "a stable ring", func(r *ring.Ring) bool {
		return r.Epoch() >= a.client.Ring().Epoch() && r.Phase() == ring.Stable && r.Share(a.config.Node.ID) > 0
	})
}

func (f *fleet) until(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(ringtest.Patience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(f.t, time.Now().Before(deadline), "waiting for: %s", what)
	}
}

// expect waits for the agent's output to match, and returns the groups.
func (f *fleet) expect(a *testAgent, pattern string) (groups []string) {
	f.t.Helper()
	re := regexp.MustCompile(pattern)
	f.until(pattern, func() bool {
		groups = re.FindStringSubmatch(a.output.String())
		return groups != nil
	})
	return groups[1:]
}

func (f *fleet) send(method, url, body string, header http.Header) answer {
	f.t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	require.NoError(f.t, err)
	if header != nil {
		request.Header = header
	}
	response, err := f.http.Do(request)
	require.NoError(f.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)
	return answer{status: response.StatusCode, header: response.Header, body: content}
}

func (f *fleet) echo(method, url, body string, header http.Header) (e echo) {
	f.t.Helper()
	got := f.send(method, url, body, header)
	require.Equal(f.t, http.StatusOK, got.status, "%s", got.body)
	require.NoError(f.t, json.NewDecoder(bytes.NewReader(got.body)).Decode(&e))
	return e
}

// keyOf returns a key that a node owns.
func (f *fleet) keyOf(id string) string {
	for i := 0; ; i++ {
		if owner, _ := f.client.Owner(strconv.Itoa(i)); owner.ID == id {
			return strconv.Itoa(i)
		}
	}
}

func (f *fleet) unavailable() float64 {
	shown, err := f.coordinator.Admin.Ring(ringtest.Context(f.t), ringName)
	require.NoError(f.t, err)
	return shown.Unavailable
}

// block makes the application hang in the requests for a path.
func (f *fleet) block(app *testApp, path string) (unblock func()) {
	unblocked := make(chan struct{})
	app.intercept(path, func(http.ResponseWriter, *http.Request) bool {
		<-unblocked
		return false
	})
	unblock = sync.OnceFunc(func() { close(unblocked) })
	f.t.Cleanup(unblock)
	return unblock
}
