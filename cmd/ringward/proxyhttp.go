package main

import (
	"errors"
	"log/slog"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringward/ringward/sidecar/httpproxy"
)

// httpProxyFlags are the flags that addHTTPProxyFlags adds.
var httpProxyFlags = []string{"key", "require-key", "owners-only", "trust-forwarded", "max-body", "client-timeout", "grace"}

func addHTTPProxyFlags(cmd *cobra.Command) *httpproxy.Config {
	config := &httpproxy.Config{ClientTimeout: httpproxy.DefaultClientTimeout, Grace: httpproxy.DefaultGrace}
	flags := cmd.Flags()
	flags.Func("key", "`SPEC` of a request's key: "+httpproxy.KeyForms, func(text string) error {
		config.Key = text
		return httpproxy.CheckKey(text)
	})
	showDefault(cmd, "key", "url")
	flags.BoolVar(&config.RequireKey, "require-key", false, "answer 400 to a request without a key, instead of routing it by its URL")
	flags.BoolVar(&config.OwnersOnly, "owners-only", false, "answer 503 while a key's owners are dead, instead of asking another backend")
	flags.BoolVar(&config.TrustForwarded, "trust-forwarded", false, "keep the X-Forwarded headers that clients send")
	flags.Func("max-body", "largest `SIZE` of a request's body", func(text string) error {
		size, err := humanize.ParseBytes(text)
		if err != nil || size == 0 || size > math.MaxInt64 {
			return errors.New("give a size above zero, such as 10MiB")
		}
		config.MaxBody = int64(size)
		return nil
	})
	showDefault(cmd, "max-body", humanize.IBytes(httpproxy.DefaultMaxBody))
	positiveDurationFlag(cmd, &config.ClientTimeout, "client-timeout", "`DURATION` that a client may take over its headers, or pause for")
	positiveDurationFlag(cmd, &config.Grace, "grace", "`DURATION` for which requests may go on after Ctrl-C")
	return config
}

func (c *call) proxyHTTP(name string, flags proxyFlags, config httpproxy.Config, log *slog.Logger) error {
	follower, err := c.dialRing(c.proxyFollowerConfig(name, flags.stateDir, log), log)
	if err != nil {
		return err
	}
	defer follower.Close()
	config.BackendTimeout = flags.timeout
	config.Logger = log
	proxy, err := httpproxy.New(follower, c.Client, config)
	if err != nil {
		return err
	}
	listener, err := listenOn(flags.listen)
	if err != nil {
		return err
	}
	log.Info("serving HTTP clients", "ring", name, "listen", listener.Addr().String())
	return proxy.Serve(c.ctx(), listener)
}
