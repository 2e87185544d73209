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

	ctx := context.Background()
	endpoints := strings.Split(*servers, ",")
	token := os.Getenv("RINGWARD_TOKEN")

	// One client follows the ring. The other reports load and health.
	ringClient, err := client.Dial(ctx, client.Config{Endpoints: endpoints, Token: token, Ring: *name})
	if err != nil {
		log.Fatal(err)
	}
	adminClient, err := admin.New(admin.Config{Endpoints: endpoints, Token: token})
	if err != nil {
		log.Fatal(err)
	}

	dialer := &net.Dialer{Timeout: 2 * time.Second}
	transport := &http.Transport{DialContext: dialer.DialContext, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	if *check != "" {
		health := &checker{
			client:    ringClient,
			admin:     adminClient,
			transport: transport,
			path:      "/" + strings.TrimPrefix(*check, "/"),
			interval:  time.Second,
			timeout:   time.Second,
		}
		go health.run(ctx)
	}

	handler := &proxy{
		client:    ringClient,
		load:      load.Start(adminClient, ringClient.Ring(), load.Config{}),
		cookie:    *cookie,
		transport: transport,
	}
	server := &http.Server{Addr: *listen, Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
