// Command proxy is a recipe for a sticky or CDN-style HTTP proxy on a timed
// ring. It skips backends that are down, and never retries a request.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/load"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	servers := flag.String("server", "http://127.0.0.1:7400", "coordinators, separated by commas")
	name := flag.String("ring", "web", "the timed ring of backends")
	cookie := flag.String("cookie", "", "keep requests with the same value of this cookie together, not those for the same URL")
	check := flag.String("check", "", "check this path on each backend and set its up; let one proxy do so")
	flag.Parse()

	ctx, config := context.Background(), admin.Config{Endpoints: strings.Split(*servers, ","), Token: os.Getenv("RINGWARD_TOKEN")}
	a, err := admin.New(config)
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Dial(ctx, client.Config{Endpoints: config.Endpoints, Token: config.Token, Ring: *name})
	if err != nil {
		log.Fatal(err)
	}
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
	}
	if *check != "" {
		path := "/" + strings.TrimPrefix(*check, "/")
		go (&checker{client: c, admin: a, transport: transport, path: path, every: time.Second, timeout: time.Second}).run(ctx)
	}
	handler := &proxy{client: c, load: load.Start(a, c.Ring(), load.Config{}), cookie: *cookie, transport: transport}
	log.Fatal((&http.Server{Addr: *listen, Handler: handler, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe())
}
