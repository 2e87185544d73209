// Command tally is a gRPC service that keeps a durable total for each key, on an exclusive ring.
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"log"
	"sync"
	"time"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/client/ringgrpc"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/examples/tally/tallypb"
)

func main() {
	var config ringgrpc.Config
	server := flag.String("server", "http://127.0.0.1:7400", "the coordinator's URL")
	dir := flag.String("dir", "tally-data", "this node's directory")
	flag.StringVar(&config.Listen, "listen", "127.0.0.1:0", "the address to serve on")
	flag.StringVar(&config.Node.Ring, "ring", "tally", "the ring's name")
	flag.StringVar(&config.Node.ID, "id", "", "this node's id")
	flag.BoolVar(&config.Node.AwaitJoin, "await-join", false, "wait to be added to the ring")
	flag.Parse()
	store, identityDir, err := kv.OpenStore(*dir)
	if err != nil {
		log.Fatal(err)
	}
	config.Node.Endpoints = []string{*server}
	config.Node.Store = store
	config.Node.Dir = identityDir
	config.Register = func(n *ringgrpc.Node) { tallypb.RegisterTallyServer(n.Server, &tally{store: store}) }
	if err := ringgrpc.Run(context.Background(), config); err != nil {
		log.Fatal(err)
	}
}

type tally struct {
	tallypb.UnimplementedTallyServer
	store records.Store
	// The guard gives a key one node at a time. These give it one Add at a time.
	locks [256]sync.Mutex
}

func (t *tally) Add(ctx context.Context, add *tallypb.AddRequest) (*tallypb.Total, error) {
	request := ringgrpc.RequestOf(ctx)
	lock := &t.locks[request.Hash%256]
	lock.Lock()
	defer lock.Unlock()
	total, err := t.total(ctx)
	if err != nil {
		return nil, err
	}
	total += add.GetAmount()
	return &tallypb.Total{Value: total}, t.store.Put(ctx, request, binary.AppendVarint(nil, total))
}

func (t *tally) Watch(_ *tallypb.WatchRequest, stream tallypb.Tally_WatchServer) error {
	ctx := stream.Context() // it ends when the key's range moves
	var last *tallypb.Total
	for {
		total, err := t.total(ctx)
		if err == nil && (last == nil || total != last.GetValue()) {
			last = &tallypb.Total{Value: total}
			err = stream.Send(last)
		}
		if err != nil {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *tally) total(ctx context.Context) (int64, error) {
	record, err := t.store.Get(ctx, ringgrpc.RequestOf(ctx))
	total, _ := binary.Varint(record.Value) // zero for a new key
	return total, err
}
