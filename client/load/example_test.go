package load_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/load"
)

func ExampleStart() {
	endpoints, key := []string{"http://127.0.0.1:7400"}, "user:42"
	adminClient, err := admin.New(admin.Config{Endpoints: endpoints})
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Dial(context.Background(), client.Config{Endpoints: endpoints, Ring: "sessions"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	defer adminClient.Close()

	reporter := load.Start(adminClient, c.Ring(), load.Config{Name: "web-1"}) // client/load
	defer reporter.Close()

	route := c.Route(key)
	reporter.Count(key, route.Hash)
}

func ExampleAnyReplica() {
	c, err := client.Dial(context.Background(), client.Config{Endpoints: []string{"http://127.0.0.1:7400"}, Ring: "kv"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	r, key := c.Ring(), "user:42"
	if node, ok := load.AnyReplica(r, key); ok {
		ticket := guard.NewTicket(r, node, key, guard.Read) // on a timed ring, node.Addr is enough
		fmt.Println("ask", node.Addr, "under version", ticket.Version)
	}
}
