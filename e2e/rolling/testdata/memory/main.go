// Command memory is a stateless node with a Store: it keeps its records in memory alone.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
)

func main() {
	config := records.Config{Node: node.Config{Stateless: true}, Storage: new(records.Memory)}
	server := flag.String("server", "", "the coordinator's URL")
	flag.StringVar(&config.Listen, "listen", "", "HOST:PORT to serve on")
	flag.StringVar(&config.Node.Ring, "ring", "", "the ring's name")
	flag.StringVar(&config.Node.ID, "id", "", "this node's id")
	flag.Parse()
	config.Node.Endpoints = []string{*server}
	if err := records.Run(context.Background(), config); err != nil {
		log.Fatal(err)
	}
}
