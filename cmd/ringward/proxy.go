package main

import (
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringward/ringward/sidecar/memcached"
)

// proxyFlags are the flags that every protocol has.
type proxyFlags struct {
	listen   string
	protocol string
	timeout  time.Duration
}

func proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy RING --listen ADDR --protocol memcached",
		Short: "Pass each request on to the owner of its key",
		Long: `Serve clients that know nothing of the ring, until Ctrl-C. For memcached, the proxy
stands in for twemproxy, and moves the entries when servers join and leave.`,
		Example: `  ringward proxy cache --listen 127.0.0.1:22121 --protocol memcached`,
	}
	var proxy proxyFlags
	flags := cmd.Flags()
	flags.StringVar(&proxy.listen, "listen", "", "`ADDR` to listen on: host:port, or a socket's path")
	flags.StringVar(&proxy.protocol, "protocol", "", "`NAME` of what clients and servers speak: memcached")
	flags.DurationVar(&proxy.timeout, "timeout", memcached.DefaultTimeout, "`DURATION` that a server may take to answer")
	_ = cmd.MarkFlagRequired("listen") // the flag exists
	return remoteCommand(cmd, func(c *call, args []string) error {
		if proxy.protocol != "memcached" {
			return usagef("give --protocol memcached")
		}
		if proxy.timeout <= 0 {
			return usagef("--timeout must be above zero")
		}
		format := "text"
		if c.json {
			format = "json"
		}
		log, err := newLog(c.notes(), format, "info")
		if err != nil {
			return err
		}
		return c.proxyMemcached(args[0], proxy, log)
	})
}

func (c *call) proxyMemcached(name string, flags proxyFlags, log *slog.Logger) error {
	if _, err := c.Ring(c.ctx(), name); err != nil {
		if !isTemporary(err) {
			return err
		}
		log.Warn("waiting for a coordinator", "err", err)
	}
	proxy, err := memcached.Dial(c.ctx(), memcached.Config{Client: c.followerConfig(name), Timeout: flags.timeout, Log: log})
	if err != nil {
		return err
	}
	defer proxy.Close()
	listener, err := memcached.Listen(flags.listen)
	if err != nil {
		return err
	}
	log.Info("serving memcached clients", "ring", name, "listen", listener.Addr().String())
	return proxy.Serve(c.ctx(), listener)
}
