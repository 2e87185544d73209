// Command follow prints where a key's reads and writes go, now and after each
// change of a ring.
//
//	go run ./examples/follow cache user:3
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/ringward/ringward/client"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: follow RING KEY")
	}
	if err := follow(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func follow(name, key string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	server := cmp.Or(os.Getenv("RINGWARD_SERVER"), "http://127.0.0.1:7400")

	c, err := client.Dial(ctx, client.Config{Endpoints: []string{server}, Ring: name})
	if err != nil {
		return err
	}
	defer c.Close()

	if node, ok := c.Owner(key); ok { // false while the ring has no members
		fmt.Println(node.ID, node.Addr)
	}
	for r := range c.Watch(ctx) { // the ring now, then the newest after each change
		route := r.Route(key)
		fmt.Println(r.Epoch(), r.Phase(), "read", route.Read(), "write", route.Write())
	}
	return nil
}
