package agent

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os/exec"
	"time"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
)

// DefaultCallTimeout is the default of Config.CallTimeout.
const DefaultCallTimeout = 10 * time.Second

// Config describes an agent. It needs Node, Listen and App. Its errors name the flags of
// ringward agent.
type Config struct {
	// Node needs Endpoints, Ring and ID. With Dir, the application keeps records. The
	// agent supplies Addr, Store, the callbacks and PeerClient.
	Node node.Config
	// Listen is the HOST:PORT for callers and other agents.
	Listen string
	// Advertise is the HOST:PORT at which those reach Listen, if that is another.
	Advertise string
	// Local, if set, is a loopback HOST:PORT that serves callers without TLS or a token.
	Local string
	// App is the application's URL, on loopback.
	App string

	// Command, if set, runs the application as the agent's child.
	Command []string
	// Watchdog is a command that calls Watch. Command needs it.
	Watchdog []string
	// Env is the child's environment. The agent adds to it.
	Env []string
	// Stdout and Stderr are the child's.
	Stdout, Stderr io.Writer

	// Certificate, if set, returns the certificate to serve https with.
	Certificate func() *tls.Certificate
	// PeerRoots are the authorities of the other agents' certificates, or nil for the system's.
	PeerRoots *x509.CertPool
	// PeerTokens are the bearer tokens that the agent accepts. It sends the first.
	PeerTokens []string

	// CallTimeout is how long the application may take over a request, a release or a
	// call of its storage.
	CallTimeout time.Duration
	// PingTimeout is how long it may leave pings unanswered. The default is the ring's lease_ttl.
	PingTimeout time.Duration
}

func (c *Config) keepsRecords() bool { return c.Node.Dir != "" }

// prepare checks all that does not depend on the ring, and fills the defaults in.
func (c *Config) prepare() error {
	if c.CallTimeout < 0 || c.PingTimeout < 0 {
		return errors.New("--call-timeout and --ping-timeout must be above zero")
	}
	c.CallTimeout = cmp.Or(c.CallTimeout, DefaultCallTimeout)
	c.Node.Logger = cmp.Or(c.Node.Logger, slog.Default())
	if err := ring.CheckID(c.Node.ID); err != nil {
		return fmt.Errorf("--id: %w", err)
	}
	if len(c.Command) == 0 {
		return nil
	}
	if len(c.Watchdog) == 0 {
		return errors.New("a Command needs a Watchdog")
	}
	if _, err := exec.LookPath(c.Command[0]); err != nil {
		return fmt.Errorf("the command cannot be run: %w", err)
	}
	return nil
}

// appAddr returns the HOST:PORT in App.
func (c *Config) appAddr() (string, error) {
	app, err := url.Parse(c.App)
	if err != nil || app.Scheme != "http" || app.Port() == "" {
		return "", fmt.Errorf("--app must be a URL such as http://127.0.0.1:9001, not %q", c.App)
	}
	bare := "http://" + app.Host
	if c.App != bare && c.App != bare+"/" {
		return "", fmt.Errorf("--app takes only a host and a port: use %s", bare)
	}
	if !isLoopback(app.Hostname()) {
		return "", fmt.Errorf("--app is %s, but the application must listen on loopback, since it believes whoever calls it", c.App)
	}
	return app.Host, nil
}

// listenAddr resolves Listen once, so that the address that is checked is the one that is bound.
func (c *Config) listenAddr() (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen must be HOST:PORT, such as 127.0.0.1:8001: %w", err)
	}
	if addr.IP.IsLoopback() && c.Advertise == "" {
		return addr, cmp.Or(c.checkLoopbackName(addr.IP), checkTokens(c.PeerTokens))
	}
	advertisedHost, _, err := net.SplitHostPort(c.Advertise)
	if c.Advertise != "" && err != nil {
		return nil, fmt.Errorf("--advertise must be HOST:PORT: %w", err)
	}
	isPublic := !addr.IP.IsLoopback() || !isLoopback(advertisedHost)
	isWildcard := addr.IP == nil || addr.IP.IsUnspecified()
	switch {
	case isPublic && (c.Certificate == nil || len(c.PeerTokens) == 0):
		return nil, fmt.Errorf("other machines can reach %q, so it needs TLS and a credential: give --tls-cert, --tls-key and --peer-token-file", cmp.Or(c.Advertise, c.Listen))
	case isWildcard && c.Advertise == "":
		return nil, fmt.Errorf("%q does not say where the other agents reach this one: add --advertise HOST:PORT", c.Listen)
	}
	return addr, checkTokens(c.PeerTokens)
}

// checkLoopbackName is for a Listen that has resolved to a loopback address. Agents go
// by the name alone when they decide what may be sent without TLS and a token.
func (c *Config) checkLoopbackName(resolved net.IP) error {
	host, port, _ := net.SplitHostPort(c.Listen)
	isSecured := c.Certificate != nil && len(c.PeerTokens) > 0
	if isLoopback(host) || isSecured {
		return nil
	}
	return fmt.Errorf("--listen: %s resolves to loopback here, but agents do not trust a name for that: give %s, or an address that other machines reach", host, net.JoinHostPort(resolved.String(), port))
}

// localAddr returns nil without Local.
func (c *Config) localAddr() (*net.TCPAddr, error) {
	if c.Local == "" {
		return nil, nil
	}
	addr, err := net.ResolveTCPAddr("tcp", c.Local)
	if err != nil || !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("--local must be a HOST:PORT on loopback, such as 127.0.0.1:8000, not %q", c.Local)
	}
	return addr, nil
}

// checkAgainst says why the agent cannot serve a ring.
func (c *Config) checkAgainst(r *ring.Ring) error {
	switch r.Settings().Handoff {
	case ring.Timed:
		return fmt.Errorf("ring %s is timed, so its nodes need no agent: join them with ringward join", r.Name())
	case ring.Exclusive:
		return r.CheckPartitioned()
	}
	if !c.keepsRecords() {
		return fmt.Errorf("ring %s is shared, so its nodes keep records: give --dir, or use a ring that was created with --handoff exclusive", r.Name())
	}
	return nil
}
