// Package agent makes an application in any language a member of a ring. It embeds a
// node, routes requests to their owners, and calls the application over plain HTTP. It
// has no rule of the handoff: those are in client/node, client/call and client/records.
//
// What it adds is that the application is another process. A node runs only during a
// session, in which one run of the application keeps answering. When that ends, the node
// stops, so the ring has it down, and the next session gets a new node.
package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

// The steps of a stop. Together they end before the 30 s after which Kubernetes kills a pod.
const (
	nodeStopTimeout   = 20 * time.Second
	serverStopTimeout = 2 * time.Second
	childStopTimeout  = 5 * time.Second
)

// Agent is a running agent.
type Agent struct {
	// URL is where callers and other agents reach it.
	URL string
	// LocalURL is that of Config.Local, or else the same as URL.
	LocalURL string

	config  Config
	log     *slog.Logger
	appAddr string
	// client follows the ring also while there is no node.
	client  *client.Client
	peers   *http.Client
	records *records.Client

	servers     []node.Server
	stopServers func()
	// member is nil while no node runs, and outage then says why.
	member atomic.Pointer[member]
	outage atomic.Pointer[string]
	// stopping says that the node is being shut down for good.
	stopping atomic.Bool

	tasks sync.WaitGroup
	err   error
}

// Start opens the agent's ports and starts its application. The agent runs until ctx
// ends, and then stops the node and the application in that order.
func Start(ctx context.Context, config Config) (*Agent, error) {
	if err := config.prepare(); err != nil {
		return nil, err
	}
	a := &Agent{config: config, log: config.Node.Logger.With("ring", config.Node.Ring, "node", config.Node.ID)}
	a.setOutage("the application has not answered yet")
	listener, local, err := a.listen()
	if err != nil {
		return nil, err
	}
	if err := a.connect(ctx); err != nil {
		listener.Close()
		if local != nil {
			local.Close()
		}
		return nil, err
	}

	ctx, stop := context.WithCancelCause(ctx)
	a.serve(listener, a.handler(config.PeerTokens, a.routeAny), stop)
	if local != nil {
		a.serve(local, a.handler(nil, a.routeCaller), stop)
	}
	a.stopServers = sync.OnceFunc(a.closeServers)
	a.tasks.Go(func() {
		defer a.disconnect()
		defer a.stopServers()
		a.err = a.runSessions(ctx)
		if errors.Is(context.Cause(ctx), errCannotServe) {
			a.err = context.Cause(ctx)
		}
	})
	return a, nil
}

// Wait returns once the agent has stopped. It returns nil if that was asked for and went well.
func (a *Agent) Wait() error {
	a.tasks.Wait()
	return a.err
}

// listen checks every address before it opens any. local is nil without Config.Local.
func (a *Agent) listen() (listener, local net.Listener, err error) {
	appAddr, appErr := a.config.appAddr()
	addr, listenErr := a.config.listenAddr()
	localAddr, localErr := a.config.localAddr()
	if err := cmp.Or(appErr, listenErr, localErr); err != nil {
		return nil, nil, err
	}
	a.appAddr = appAddr
	if appAddr == a.config.Listen || appAddr == a.config.Local {
		return nil, nil, fmt.Errorf("the agent and its application cannot both listen on %s: give --app another port", appAddr)
	}

	listener, err = net.ListenTCP("tcp", addr)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	// A certificate may be for the name in Listen, so that is kept.
	host, _, _ := net.SplitHostPort(a.config.Listen)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	hostPort := cmp.Or(a.config.Advertise, net.JoinHostPort(host, port))
	a.URL = "http://" + hostPort
	a.config.Node.Addr = hostPort
	if a.config.Certificate != nil {
		listener = tls.NewListener(listener, a.config.serverTLS())
		a.URL = "https://" + hostPort
		a.config.Node.Addr = a.URL
	}
	a.LocalURL = a.URL
	if localAddr == nil {
		return listener, nil, nil
	}
	local, err = net.ListenTCP("tcp", localAddr)
	if err != nil {
		listener.Close()
		return nil, nil, fmt.Errorf("%w: choose another address with --local", err)
	}
	a.LocalURL = "http://" + local.Addr().String()
	return listener, local, nil
}

func (a *Agent) connect(ctx context.Context) (err error) {
	c := &a.config.Node
	a.client, err = client.Dial(ctx, client.Config{Endpoints: c.Endpoints, Ring: c.Ring, Token: c.Token, HTTPClient: c.HTTPClient, NoDiscovery: c.NoDiscovery})
	if err != nil {
		return err
	}
	a.peers = &http.Client{Transport: newPeerTransport(&a.config)}
	err = a.config.checkAgainst(a.client.Ring())
	if err == nil {
		a.records, err = records.NewClient(a.client, records.ClientConfig{HTTPClient: a.peers})
	}
	if err != nil {
		return errors.Join(err, a.client.Close())
	}
	return nil
}

func (a *Agent) disconnect() {
	_ = a.records.Close()
	_ = a.client.Close()
	a.peers.CloseIdleConnections()
}

var errCannotServe = errors.New("the agent cannot serve")

// serve starts a server, and calls stop if its listener fails.
func (a *Agent) serve(listener net.Listener, handler http.Handler, stop context.CancelCauseFunc) {
	server := node.NewHTTPServer(&http.Server{
		Handler:           handler,
		ReadHeaderTimeout: readTimeout,
		IdleTimeout:       2 * peerIdleTimeout,
		MaxHeaderBytes:    maxPeerHead,
		ErrorLog:          slog.NewLogLogger(a.log.Handler(), slog.LevelDebug),
	}, listener)
	a.servers = append(a.servers, server)
	a.tasks.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) {
			stop(fmt.Errorf("%w: %w", errCannotServe, err))
		}
	})
}

func (a *Agent) closeServers() {
	ctx, cancel := context.WithTimeout(context.Background(), serverStopTimeout)
	defer cancel()
	var stopping sync.WaitGroup
	for _, server := range a.servers {
		stopping.Go(func() { server.Stop(ctx) })
	}
	stopping.Wait()
}

func (a *Agent) setOutage(why string) {
	a.outage.Store(&why)
	a.member.Store(nil)
}

func (a *Agent) isExclusive() bool { return a.client.Ring().Settings().Handoff == ring.Exclusive }

func (a *Agent) leaseTTL() time.Duration { return time.Duration(a.client.Ring().Settings().LeaseTTL) }
