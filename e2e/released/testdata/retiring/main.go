// Command retiring is a stateless node that retires on SIGTERM as the released
// docs/sharding.md says: Leave, then Close. No released example does. It is built
// against the released library.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/ringward/ringward/client/node"
)

func main() {
	ring, id := os.Args[1], os.Args[2]
	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	n, err := node.Start(running, node.Config{
		Endpoints: []string{os.Getenv("RINGWARD_SERVER")}, Token: os.Getenv("RINGWARD_TOKEN"),
		Ring: ring, ID: id, Addr: id + ".test:80", Stateless: true,
	})
	if err == nil {
		err = n.Ready(running)
	}
	if err != nil {
		log.Fatal(err)
	}
	log.Print("ready")
	<-running.Done()
	if err := errors.Join(n.Leave(context.Background()), n.Close()); err != nil {
		log.Fatal(err)
	}
}
