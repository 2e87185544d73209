package rest

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
)

// fake is a coordinator that lists and proves as it is told, and counts the tokens that reach it.
type fake struct {
	*httptest.Server
	tokens, lists atomic.Int64

	mu sync.Mutex
	// self is the URL that it advertises, and others are those that it lists beside it.
	self   string
	others []string
	key    ed25519.PrivateKey
	// answer, if set, serves all but the list and the proof.
	answer http.HandlerFunc
}

func newKey(t *testing.T) ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	return key
}

// fakeCluster starts coordinators that list each other.
func fakeCluster(t *testing.T, size int, start func(http.Handler) *httptest.Server) (fakes []*fake) {
	key := newKey(t)
	for range size {
		f := &fake{key: key}
		f.Server = start(f)
		t.Cleanup(f.Close)
		f.self = f.URL
		for _, other := range fakes {
			other.others = append(other.others, f.URL)
			f.others = append(f.others, other.URL)
		}
		fakes = append(fakes, f)
	}
	return fakes
}

func (f *fake) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		f.tokens.Add(1)
	}
	f.mu.Lock()
	self, others, key, answer := f.self, f.others, f.key, f.answer
	f.mu.Unlock()
	switch {
	case r.URL.Path == wire.ProofPath:
		_ = json.NewEncoder(w).Encode(wire.Proof{Signature: ed25519.Sign(key, wire.ProofText(self, r.FormValue("nonce")))})
	case r.URL.Path == wire.CoordinatorsPath:
		f.lists.Add(1)
		_ = json.NewEncoder(w).Encode(listOf(key, self, others...))
	case answer != nil:
		answer(w, r)
	default:
		w.Header().Set(wire.NoticeName, wire.Notice{Tag: uint64(1 + len(others))}.String())
		fmt.Fprintf(w, "%q", f.URL)
	}
}

func listOf(key ed25519.PrivateKey, self string, others ...string) wire.Coordinators {
	list := wire.Coordinators{Key: key.Public().(ed25519.PublicKey), Coordinators: []wire.Coordinator{{URL: self, Self: true}}}
	for _, other := range others {
		list.Coordinators = append(list.Coordinators, wire.Coordinator{URL: other})
	}
	return list
}

var ping = Request{Method: http.MethodPut, Path: "/ping"}

// learn makes a Caller with a token, and returns once it has acted on its first reply.
func learn(t *testing.T, config Config) *Caller {
	config.Token = "secret"
	c, err := New(config)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	callAndLearn(t, c)
	return c
}

func callAndLearn(t *testing.T, c *Caller) {
	_, err := Get[string](t.Context(), c, ping)
	require.NoError(t, err)
	c.tasks.Wait()
}

func TestWhichURLsAreLearned(t *testing.T) {
	key := newKey(t)
	offered := []string{
		"https://b.test:7400", "http://c.test:7400", "https://127.0.0.1:7401", "http://127.0.0.1:7402", "https://proxied.test:7400",
		"https://user@d.test", "https://e.test/path", "https://f.test?q", "https://", "",
	}
	transport := &http.Transport{Proxy: func(r *http.Request) (proxy *url.URL, err error) {
		if r.URL.Hostname() == "proxied.test" {
			proxy = &url.URL{Host: "proxy.test"}
		}
		return proxy, nil
	}}
	for name, c := range map[string]struct {
		source, self string
		want         []string
	}{
		"https":                    {"https://A.test", "https://a.test:443", []string{"https://a.test:443", "https://b.test:7400"}},
		"https on loopback":        {"https://127.0.0.1:1", "https://127.0.0.1:1", []string{"https://127.0.0.1:1", "https://127.0.0.1:7401"}},
		"http on loopback":         {"http://localhost:1", "http://127.0.0.1:1", []string{"http://127.0.0.1:1", "http://127.0.0.1:7402"}},
		"http off loopback":        {"http://a.test:1", "http://a.test:1", nil},
		"through a balancer":       {"https://balancer.test", "https://a.test", nil},
		"through a tunnel":         {"http://127.0.0.1:9", "http://127.0.0.1:1", nil},
		"through a client's proxy": {"https://proxied.test:7400", "https://proxied.test:7400", nil},
		"under a proxy's path":     {"https://a.test/rings", "https://a.test", nil},
		"it advertises nothing":    {"https://a.test", "", nil},
	} {
		var got []string
		if mayLearnFrom(transport, c.source) {
			got = learnable(transport, c.source, listOf(key, c.self, offered...))
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestTheTokenGoesOnlyToAnAddressThatProvesItself(t *testing.T) {
	for name, takeOver := range map[string]func(b, a *fake){
		"another cluster has it":          func(b, _ *fake) { b.key = newKey(t) },
		"it passes the nonce to a member": func(b, a *fake) { b.self = a.URL },
	} {
		fakes := fakeCluster(t, 2, httptest.NewServer)
		a, b := fakes[0], fakes[1]
		c := learn(t, Config{Endpoints: []string{a.URL}})
		a.Close()
		from, err := Get[string](t.Context(), c, ping)
		require.NoError(t, err, name)
		require.Equal(t, b.URL, from, name)
		c.tasks.Wait()

		// It was verified a moment ago, and that must count for nothing on a new connection.
		b.set(func() { takeOver(b, a) })
		b.CloseClientConnections()
		before := b.tokens.Load()
		_, err = Get[string](t.Context(), c, ping)
		assert.Error(t, err, name)
		assert.Equal(t, before, b.tokens.Load(), name)
	}
}

type wrapped struct{ http.RoundTripper }

func TestLearningOverTLS(t *testing.T) {
	fakes := fakeCluster(t, 2, httptest.NewTLSServer)
	a, b := fakes[0], fakes[1]
	given := []string{a.URL}
	for name, config := range map[string]Config{
		"switched off":          {Endpoints: given, HTTPClient: a.Client(), NoDiscovery: true},
		"an unknown transport":  {Endpoints: given, HTTPClient: &http.Client{Transport: wrapped{a.Client().Transport}}},
		"no certificate checks": {Endpoints: given, HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}},
	} {
		assert.Equal(t, given, learn(t, config).inOrder(), name)
	}
	assert.Zero(t, a.lists.Load())

	// The certificate covers 127.0.0.1 and example.com, and every name leads to 127.0.0.1.
	transport := a.Client().Transport.(*http.Transport).Clone()
	transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(addr)
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
	}
	named := func(f *fake, host string) string {
		return fmt.Sprintf("https://%s:%d", host, f.Listener.Addr().(*net.TCPAddr).Port)
	}
	for host, verifies := range map[string]bool{"example.com": true, "other.test": false} {
		a.set(func() { a.self, a.others = named(a, "example.com"), []string{named(b, host)} })
		b.set(func() { b.self, b.others = named(b, host), []string{named(a, "example.com")} })
		b.tokens.Store(0)
		c := learn(t, Config{Endpoints: []string{named(a, "example.com")}, HTTPClient: &http.Client{Transport: transport}})
		require.Equal(t, 2, c.Len())
		err := c.try(t.Context(), named(b, host), ping, func(io.Reader) error { return nil })
		assert.Equal(t, verifies, err == nil, "%s: %v", host, err)
		assert.Equal(t, verifies, b.tokens.Load() > 0, host)
		c.Close()
	}
}

func TestCallersSpreadEvenlyAndFewMoveWhenOneIsAdded(t *testing.T) {
	const callers = 3000
	urls := []string{"https://a.test", "https://b.test", "https://c.test"}
	before, after, moved := map[string]int{}, map[string]int{}, 0
	for range callers {
		c, err := New(Config{Endpoints: urls[:1]})
		require.NoError(t, err)
		first := c.choose(append([]string{}, urls...))[0]
		second := c.choose(append([]string{"https://d.test"}, urls...))[0]
		before[first]++
		after[second]++
		if first != second {
			moved++
		}
		c.Close()
	}
	for _, url := range urls {
		assert.InEpsilon(t, callers/3, before[url], 0.2, url) // over seven standard deviations
	}
	assert.InEpsilon(t, callers/4, moved, 0.25)
	assert.Equal(t, moved, after["https://d.test"], "only those move that go to the new one")
}

func TestLearnedURLsAreBoundedAndGivenOnesStay(t *testing.T) {
	c, err := New(Config{Endpoints: []string{"https://given.test"}})
	require.NoError(t, err)
	defer c.Close()
	key := newKey(t).Public().(ed25519.PublicKey)
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprintf("https://c%d.test", i))
	}
	c.adopt(many, key)
	assert.Equal(t, 1+maxLearned, c.Len())
	c.adopt([]string{"https://new.test"}, key)
	assert.Equal(t, 2+maxStopped, c.Len())
	c.adopt([]string{"https://new.test"}, newKey(t).Public().(ed25519.PublicKey))
	assert.Equal(t, []string{"https://given.test", "https://new.test"}, c.inOrder(), "with another key, those that stopped are of another cluster")
	_, err = c.clientFor(many[0])
	assert.Error(t, err)
}

func TestLearnedCoordinatorsThatHangNeverKeepARenewalFromAGivenOne(t *testing.T) {
	fakes := fakeCluster(t, 4, httptest.NewServer)
	a := fakes[0]
	c := learn(t, Config{Endpoints: []string{a.URL}})
	require.Equal(t, 4, c.Len())
	for _, f := range fakes[1:] {
		f.set(func() {
			f.answer = func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				<-r.Context().Done()
			}
		})
	}
	// The given one fails once, as in a restart.
	a.set(func() {
		a.answer = func(w http.ResponseWriter, _ *http.Request) {
			a.set(func() { a.answer = nil })
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), Timeout/2)
	defer cancel()
	from, err := SendHedged[string](ctx, c, ping, 0, 10*time.Millisecond)
	require.NoError(t, err)
	assert.Equal(t, a.URL, from)
	assert.Equal(t, a.URL, c.Endpoint())
}

func TestALearnedCoordinatorThatLacksTheTokenIsPassedOver(t *testing.T) {
	fakes := fakeCluster(t, 2, httptest.NewServer)
	a, b := fakes[0], fakes[1]
	c := learn(t, Config{Endpoints: []string{a.URL}})
	b.set(func() {
		b.answer = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }
	})
	c.MovePast(a.URL)
	require.Equal(t, b.URL, c.Endpoint())
	from, err := Get[string](t.Context(), c, ping)
	require.NoError(t, err)
	assert.Equal(t, a.URL, from)
}

func TestTheListIsReadOnlyWhenItChanges(t *testing.T) {
	a := fakeCluster(t, 1, httptest.NewServer)[0]
	c := learn(t, Config{Endpoints: []string{a.URL}})
	callAndLearn(t, c)
	assert.EqualValues(t, 1, a.lists.Load())

	// The new one gives no proof, so the Caller knows of it and stays.
	gone := httptest.NewServer(http.NotFoundHandler())
	defer gone.Close()
	a.set(func() { a.others = []string{gone.URL} })
	callAndLearn(t, c)
	assert.Equal(t, []string{a.URL, gone.URL}, c.inOrder())
}
