package records_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

func ExampleClient() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{Endpoints: []string{"http://127.0.0.1:7400"}, Ring: "store"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	if err := writeAndList(ctx, c); err != nil {
		log.Print(err)
	}
}

func writeAndList(ctx context.Context, c *client.Client) error {
	store, err := records.NewClient(c, records.ClientConfig{})
	if err != nil {
		return err
	}
	defer store.Close()

	err = errors.Join(store.WriteMany(ctx, []records.Write{
		{Key: "user:1", Value: []byte("Ada")},
		{Key: "user:2", Value: []byte("Grace")},
		{Key: "user:3", Delete: true},
	})...)
	if err != nil {
		return err
	}
	return store.Scan(ctx, ring.Everything, func(key string, value []byte) error {
		fmt.Printf("%s is %s\n", key, value)
		return nil
	})
}
