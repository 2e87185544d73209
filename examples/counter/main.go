// Command counter hands out numbers for each key, on an exclusive ring of nodes
// that keep no data. A count lives in its owner's memory and starts again with
// the next owner, but under a higher fence. So the pair (fence, count) only
// rises, and no pair is given out twice.
//
//	ringward serve &
//	ringward ring create counter --handoff exclusive
//	counter --id a --listen 127.0.0.1:8001 &
//	counter --id b --listen 127.0.0.1:8002 &
//	curl -X POST 127.0.0.1:8001/next/invoices
//
// A node that gets SIGTERM or Ctrl-C hands its keys to the others before it exits.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/ringward/ringward/client/node"
)

func main() {
	config := node.Config{Stateless: true, Token: os.Getenv("RINGWARD_TOKEN")}
	server := flag.String("server", cmp.Or(os.Getenv("RINGWARD_SERVER"), "http://127.0.0.1:7400"), "the coordinators' `URL,URL`")
	listen := flag.String("listen", "127.0.0.1:0", "`HOST:PORT` to serve on, which others must be able to reach")
	flag.StringVar(&config.Ring, "ring", "counter", "the ring's `NAME`")
	flag.StringVar(&config.ID, "id", "", "this node's `ID`")
	flag.BoolVar(&config.AwaitJoin, "await-join", false, "wait for ringward join or replace to add this node")
	flag.BoolVar(&config.NoDiscovery, "no-discovery", false, "call only --server, and learn no other coordinator")
	flag.Parse()
	if config.ID == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "counter needs --id, and takes no arguments")
		flag.Usage()
		os.Exit(2)
	}
	config.Endpoints = strings.Split(*server, ",")
	if err := run(*listen, config); err != nil {
		fmt.Fprintln(os.Stderr, "counter:", err)
		os.Exit(1)
	}
}

func run(listen string, config node.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	config.Addr = listener.Addr().String()

	c := &counter{id: config.ID, counts: map[string]keyCount{}}
	config.Acquire = c.acquire
	config.Release = c.release
	slog.Info("starting", "node", config.ID, "server", config.Endpoints)
	c.node, err = node.Start(ctx, config)
	if err != nil {
		return err
	}
	go func() {
		// A node that is no member goes on running, since an operator may add it.
		if err := c.node.Ready(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("not a member", "node", config.ID, "error", err)
		}
	}()

	slog.Info("serving", "node", config.ID, "addr", config.Addr)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	return c.node.Serve(ctx, &http.Server{Handler: c.routes(), ReadHeaderTimeout: 10 * time.Second}, listener)
}
