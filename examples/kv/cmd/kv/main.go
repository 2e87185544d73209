// Command kv runs one node of the example store.
//
//	ringward serve &
//	ringward ring create kv --replicas 3
//	kv --id a --listen 127.0.0.1:8001 &
//	kv --id b --listen 127.0.0.1:8002 &
//	kv --id c --listen 127.0.0.1:8003 &
//	ringward status kv    # until it lists all three
//	curl -X PUT -d hello 127.0.0.1:8001/kv/greeting
//	curl 127.0.0.1:8003/kv/greeting
//
// A node that is stopped keeps its ranges. To drain one, start a fourth and then
// run: ringward leave kv a.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/examples/kv"
)

func main() {
	config := node.Config{Token: os.Getenv("RINGWARD_TOKEN")}
	server := flag.String("server", cmp.Or(os.Getenv("RINGWARD_SERVER"), "http://127.0.0.1:7400"), "the coordinators' `URL,URL`")
	listen := flag.String("listen", "127.0.0.1:0", "`HOST:PORT` to serve on, which others must be able to reach")
	flag.StringVar(&config.Ring, "ring", "kv", "the ring's `NAME`")
	flag.StringVar(&config.ID, "id", "", "this node's `ID`")
	flag.StringVar(&config.Dir, "dir", "", "`DIR` for the data (default kv-data/ID)")
	flag.BoolVar(&config.AwaitJoin, "await-join", false, "wait for ringward join or replace to add this node")
	firstRelease := flag.Bool("first-release", true, "work with nodes and callers of the first release; a shared ring purges deletes only without")
	flag.Parse()
	if config.ID == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "kv needs --id, and takes no arguments")
		flag.Usage()
		os.Exit(2)
	}
	config.Endpoints = strings.Split(*server, ",")
	if config.Dir == "" {
		config.Dir = "kv-data/" + url.PathEscape(config.ID)
	}
	if err := kv.Run(context.Background(), *listen, config, *firstRelease); err != nil {
		fmt.Fprintln(os.Stderr, "kv:", err)
		os.Exit(1)
	}
}
