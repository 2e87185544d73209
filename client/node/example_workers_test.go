package node_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
)

// queue and shard stand for your queue's client.
var queue interface {
	Open(ctx context.Context, number int) (shard, error)
}

type shard interface {
	Next(ctx context.Context) (message string, err error)
	// Commit must refuse a lower fence than it has seen.
	Commit(ctx context.Context, fence guard.Fence) error
	Close() error
}

type consumer struct {
	shard
	fence guard.Fence
}

func openConsumer(ctx context.Context, o node.Ownership) (*consumer, error) {
	s, err := queue.Open(ctx, o.Partition)
	return &consumer{shard: s, fence: o.Fence}, err
}

func (c *consumer) Run(ctx context.Context) error {
	for {
		message, err := c.Next(ctx)
		if err != nil {
			return err
		}
		fmt.Println(message)
		if err := c.Commit(ctx, c.fence); err != nil {
			return err
		}
	}
}

func consume(ctx context.Context, config node.Config) error {
	config.Stateless = true
	config = node.WithWorkers(config, openConsumer)
	n, err := node.Start(ctx, config)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return n.Close()
}

// A consumer for each shard of a queue, on a ring with as many partitions.
func ExampleWithWorkers() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config := node.Config{Endpoints: []string{"http://127.0.0.1:7400"}, Ring: "jobs", ID: "worker-1", Addr: "127.0.0.1:8001"}
	if err := consume(ctx, config); err != nil {
		log.Print(err)
	}
}

// A caller asks the owner of partition 7, whose handler learns the number from the guard.
func ExampleRequest_Ownership() {
	var n *node.Node // as Start returns it
	http.Handle("POST /flush", n.Guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		partition := node.RequestOf(r).Ownership().Partition
		fmt.Println("flushing", partition)
	})))

	var c *client.Client // as Dial returns it
	ctx := context.Background()
	err := call.Partition(ctx, c, 7, guard.Write, func(ctx context.Context, ticket guard.Ticket) error {
		request, err := ticket.NewRequest(ctx, http.MethodPost, "/flush", nil)
		if err != nil {
			return err
		}
		reply, err := ticket.Do(nil, request)
		if err != nil {
			return err
		}
		return reply.Body.Close()
	})
	if err != nil {
		log.Print(err)
	}
}
