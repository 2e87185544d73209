package main

import (
	"log/slog"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/sidecar/httpproxy"
	"github.com/ringward/ringward/sidecar/memcached"
)

// proxyFlags are the flags that every protocol has.
type proxyFlags struct {
	listen   string
	protocol string
	// timeout is zero for the protocol's default.
	timeout  time.Duration
	stateDir string
}

func proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy RING --listen ADDR",
		Short: "Pass each request on to the owner of its key",
		Long: `Serve clients that know nothing of a timed ring, until Ctrl-C. For HTTP, the proxy
passes over dead backends, and never sends a request twice. For memcached, it stands
in for twemproxy, and moves the entries when servers join and leave.`,
		Example: `  ringward proxy web --listen 127.0.0.1:8080 --key cookie:session
  ringward proxy cache --listen 127.0.0.1:22121 --protocol memcached`,
	}
	proxy := proxyFlags{protocol: "http"}
	cmd.Flags().StringVar(&proxy.listen, "listen", "", "`ADDR` to listen on: host:port, or a socket's path")
	_ = cmd.MarkFlagRequired("listen") // the flag exists
	choiceFlag(cmd, &proxy.protocol, "protocol", "`NAME` of what clients and servers speak", "http", "memcached")
	showDefault(cmd, "protocol", proxy.protocol)
	positiveDurationFlag(cmd, &proxy.timeout, "timeout", "`DURATION` that a server may take to answer")
	showDefault(cmd, "timeout", httpproxy.DefaultBackendTimeout.String()+", or "+memcached.DefaultTimeout.String()+" for memcached")
	cmd.Flags().StringVar(&proxy.stateDir, "state-dir", ".", "`DIR` in which to keep the ring, should a restore displace it")
	httpConfig := addHTTPProxyFlags(cmd)
	return remoteCommand(cmd, func(c *call, args []string) error {
		log, err := c.log()
		if err != nil {
			return err
		}
		if proxy.protocol == "http" {
			return c.proxyHTTP(args[0], proxy, *httpConfig, log)
		}
		if err := refuseFlags(cmd, "is for HTTP only", httpProxyFlags...); err != nil {
			return err
		}
		return c.proxyMemcached(args[0], proxy, log)
	})
}

func (c *call) proxyMemcached(name string, flags proxyFlags, log *slog.Logger) error {
	if err := c.checkAccess(name, log); err != nil {
		return err
	}
	// Threads that look for work take the CPU from the applications and servers beside the proxy.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0)/2, 1))
	}
	proxy, err := memcached.Dial(c.ctx(), memcached.Config{Client: c.proxyFollowerConfig(name, flags.stateDir, log), Timeout: flags.timeout, Log: log})
	if err != nil {
		return err
	}
	defer proxy.Close()
	listener, err := listenOn(flags.listen)
	if err != nil {
		return err
	}
	log.Info("serving memcached clients", "ring", name, "listen", listener.Addr().String())
	return proxy.Serve(c.ctx(), listener)
}
