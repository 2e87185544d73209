// Command add adds one to a key of the tally service, and prints the total.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/ringgrpc"
	"github.com/ringward/ringward/examples/tally/tallypb"
)

func main() {
	server := flag.String("server", "http://127.0.0.1:7400", "the coordinator's URL")
	name := flag.String("ring", "tally", "the ring's name")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("add takes one key")
	}
	if err := add(client.Config{Endpoints: []string{*server}, Ring: *name}, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func add(config client.Config, key string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	c, err := client.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer c.Close()

	conn, err := ringgrpc.NewConn(c)
	if err != nil {
		return err
	}
	defer conn.Close()
	total, err := tallypb.NewTallyClient(conn).Add(ringgrpc.Write(ctx, key), &tallypb.AddRequest{Amount: 1})
	if err != nil {
		return err
	}
	fmt.Println(total.GetValue())
	return nil
}
