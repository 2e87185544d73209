package agent

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

const shortCall = 500 * time.Millisecond

func withShortCalls(c *Config) { c.CallTimeout = shortCall }

func withShortPings(c *Config) { c.PingTimeout = 2 * time.Second }

// asChild runs the test's application, which hangs in the requests for a path.
func asChild(t *testing.T, hang string) func(*Config) {
	addr := addrtest.Free(t)
	return func(c *Config) {
		c.App = "http://" + addr
		c.Command = []string{os.Args[0], "application"}
		c.Watchdog = []string{os.Args[0], "watchdog"}
		c.Env = append(os.Environ(), "HANG="+hang)
	}
}

// isRunning is false for a zombie, which an orphan stays if the machine's first process reaps none.
func isRunning(pid string) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
	state = bytes.TrimSpace(state)
	return len(state) > 0 && state[0] != 'Z'
}

func TestAPartitionStaysUntilItsReleaseIsConfirmed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.start("a", withShortCalls)
	f.until("a to acquire all", func() bool { return a.app.owned() == 8 })
	a.app.intercept("/ringward/release", func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "not yet", http.StatusServiceUnavailable)
		return true
	})
	b := f.launch("b", &testApp{})
	f.expect(a, "has not let go of partition")
	require.Zero(t, b.app.owned())
	require.Equal(t, ring.Cutover, f.client.Ring().Phase())

	a.app.set(func() { a.app.before = nil })
	f.until("b to acquire", func() bool { return b.app.owned() == 4 })
	require.Equal(t, 4, a.app.owned())
}

func TestARequestHoldsItsPartitionAfterItsCallerHasGone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.start("a", func(c *Config) { c.CallTimeout = 2 * time.Second })
	b := f.start("b")
	unblock := f.block(a.app, "/slow")
	got := f.send(http.MethodPost, b.URL+"/key/"+f.keyOf("a")+"/slow", "", nil)
	require.Equal(t, http.StatusGatewayTimeout, got.status)
	require.Equal(t, "1", got.header.Get(guard.UnknownHeader))

	a.stop()
	assert.Never(t, func() bool { return b.app.owned() == 8 }, time.Second, 10*time.Millisecond)
	unblock()
	require.NoError(t, a.Wait())
	f.until("b to acquire all", func() bool { return b.app.owned() == 8 })
}

func TestARequestThatIsNeverAnsweredEndsTheSession(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.start("a", withShortCalls)
	f.block(a.app, "/slow")
	f.send(http.MethodPost, a.URL+"/key/k/slow", "", nil)
	f.expect(a, "the node is down.*has not answered a request")
}

func TestAFailedAcquireIsShownAndUndone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	app := &testApp{}
	halfDone := 0
	app.before = func(w http.ResponseWriter, r *http.Request) bool {
		switch r.URL.Path {
		case "/ringward/acquire":
			app.set(func() { halfDone++ })
			http.Error(w, "no database", http.StatusInternalServerError)
			return true
		case "/ringward/release":
			app.set(func() { halfDone-- })
		}
		return false
	}
	a := f.launch("a", app)
	f.expect(a, "no database")
	f.until("the ring to show it", func() bool { return f.client.Ring().Phase() == ring.Stable && f.unavailable() == 1 })
	a.stop()
	require.NoError(t, a.Wait())
	app.set(func() { assert.Zero(t, halfDone) })
}

func TestARestartedApplicationServesNothingUntilItHasAcquiredAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.start("a") // its next ping is half a minute away
	before := f.echo(http.MethodPost, a.URL+"/key/k", "", nil)
	a.app.set(func() { a.app.session, a.app.fences = "", nil })
	after := f.echo(http.MethodPost, a.URL+"/key/k", "", nil)
	assert.Greater(t, after.Fence, before.Fence)
	assert.Equal(t, after.Fence, after.Header.Get(fenceHeader))
}

func TestAHungApplicationIsDownUntilItAnswers(t *testing.T) {
	t.Parallel()
	settings := exclusive()
	settings.LeaseTTL = new(ring.Duration(3 * time.Second))
	f := newFleet(t, settings)
	a := f.start("a", withShortPings)
	f.until("every key to be served", func() bool { return a.app.owned() == 8 && f.unavailable() == 0 })
	hung := make(chan struct{})
	a.app.set(func() { a.app.before = func(http.ResponseWriter, *http.Request) bool { <-hung; return false } })
	f.expect(a, "the node is down")
	f.until("the ring to show it", func() bool { return f.unavailable() == 1 })
	probe := f.send(http.MethodGet, a.URL+readyPath, "", nil)
	close(hung)
	assert.Equal(t, http.StatusServiceUnavailable, probe.status)
	assert.Contains(t, string(probe.body), "no ping")
	assert.NotEmpty(t, f.echo(http.MethodGet, a.URL+"/key/k", "", nil).Fence)
}

func TestALeaseIsNotReleasedWhileAHungApplicationMayBeAtWork(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.start("a", withShortPings)
	f.until("a to acquire all", func() bool { return a.app.owned() == 8 })
	hung := make(chan struct{})
	a.app.set(func() { a.app.before = func(http.ResponseWriter, *http.Request) bool { <-hung; return false } })
	f.expect(a, "the node is down")
	_, err := f.coordinator.Admin.Grant(ringtest.Context(t), ringName, "a", lease.Claim{UID: f.client.Ring().UID(), Stateless: true}, time.Second)
	close(hung)
	require.Equal(t, http.StatusLocked, admin.StatusOf(err))
	f.expect(a, "(?s)the node is down.*serving") // long before the lease could run out
}

func TestAnApplicationThatIgnoresSessionsIsRefused(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.launch("a", &testApp{before: func(http.ResponseWriter, *http.Request) bool { return true }})
	require.ErrorIs(t, a.Wait(), errIgnoresSession)
	require.Zero(t, f.client.Ring().NumNodes())
}

func TestAChildThatDoesNotLetGoIsKilledWithItsGroupFirst(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.launch("a", nil, asChild(t, "/ringward/release"), withShortCalls)
	f.awaitReady(a)
	pids := f.expect(a, `application (\d+) with helper (\d+)`)
	for partition := range 8 {
		f.echo(http.MethodGet, a.URL+partitionPath+strconv.Itoa(partition), "", nil)
	}
	require.True(t, isRunning(pids[1]))

	next := &testApp{}
	next.intercept("/ringward/acquire", func(http.ResponseWriter, *http.Request) bool {
		assert.False(t, isRunning(pids[0]) || isRunning(pids[1]), "the last owner still runs")
		return false
	})
	f.launch("b", next)
	f.until("b to acquire", func() bool { return next.owned() > 0 })
	f.expect(a, "(?s)has not let go of partition.*started the application")
}

func TestAChildIsRestartedAndIsStoppedLast(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.launch("a", nil, asChild(t, ""))
	f.awaitReady(a)
	before := f.echo(http.MethodGet, a.URL+"/key/k", "", nil)
	pids := f.expect(a, `application (\d+) with helper (\d+)`)
	pid, _ := strconv.Atoi(pids[0])
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	require.Greater(t, f.echo(http.MethodGet, a.URL+"/key/k", "", nil).Fence, before.Fence)
	require.False(t, isRunning(pids[1]))

	b := f.start("b")
	a.stop()
	require.NoError(t, a.Wait())
	require.Contains(t, a.output.String(), "got SIGTERM with 0 partitions")
	f.until("b to acquire all", func() bool { return b.app.owned() == 8 })
	require.False(t, isRunning(f.expect(a, `(?s).*with helper (\d+)`)[0]))
}

func TestAChildThatCannotRunEndsTheAgent(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	exits := f.launch("a", nil, asChild(t, ""), func(c *Config) { c.Command = []string{"sh", "-c", "exit 3"} })

	stranger := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another process was called") }))
	defer stranger.Close()
	portTaken := f.launch("b", nil, asChild(t, ""), func(c *Config) { c.App = stranger.URL })
	assert.ErrorContains(t, exits.Wait(), "exit status 3")
	assert.ErrorContains(t, portTaken.Wait(), "stop what has that port")
}

func TestWhatCannotWorkIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	ringtest.Create(t, f.coordinator.Admin, "timed", ringtest.Timed(time.Second))
	ringtest.Create(t, f.coordinator.Admin, "shared", shared())
	for want, spoil := range map[string]func(*Config){
		"needs TLS and a credential":     func(c *Config) { c.Listen = "0.0.0.0:0" },
		"give --tls-cert":                func(c *Config) { c.Listen, c.PeerTokens = ":0", []string{token} },
		"and --peer-token-file":          func(c *Config) { c.Listen, c.Certificate = ":0", noCertificate },
		`other machines can reach "10.0`: func(c *Config) { c.Advertise = "10.0.0.1:8001" },
		"add --advertise":                func(c *Config) { c.Listen, c.Certificate, c.PeerTokens = ":0", noCertificate, []string{token} },
		"16 or more":                     func(c *Config) { c.PeerTokens = []string{"short"} },
		"--local must be":                func(c *Config) { c.Local = ":0" },
		"must listen on loopback":        func(c *Config) { c.App = "http://10.0.0.1:9001" },
		"--app must be a URL":            func(c *Config) { c.App = strings.TrimPrefix(c.App, "http://") },
		"only a host and a port":         func(c *Config) { c.App += "/base" },
		"cannot be run":                  func(c *Config) { c.Command, c.Watchdog = []string{"./no-such-program"}, []string{"unused"} },
		"need no agent":                  func(c *Config) { c.Node.Ring = "timed" },
		"give --dir":                     func(c *Config) { c.Node.Ring = "shared" },
	} {
		config := f.config("a")
		config.App = f.coordinator.URL // it is never called
		spoil(&config)
		_, err := Start(ringtest.Context(t), config)
		assert.ErrorContains(t, err, want)
	}
}
