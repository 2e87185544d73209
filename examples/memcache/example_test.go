package memcache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/examples/memcache"
)

func ExampleSelector() {
	c, err := client.Dial(context.Background(), client.Config{Endpoints: []string{"http://127.0.0.1:7400"}, Ring: "cache"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	mc := gomemcache.NewFromSelector(memcache.Selector{Client: c})
	if err := mc.Set(&gomemcache.Item{Key: "user:42", Value: []byte("Ada")}); err != nil {
		log.Print(err)
	}
}

func ExampleCache() {
	if err := remember(context.Background(), []string{"http://127.0.0.1:7400"}); err != nil {
		log.Fatal(err)
	}
}

func remember(ctx context.Context, endpoints []string) error {
	cache, err := memcache.Dial(ctx, client.Config{Endpoints: endpoints, Ring: "cache"}, 100*time.Millisecond)
	if err != nil {
		return err
	}
	defer cache.Close()

	value, err := cache.Get("user:42")
	if errors.Is(err, gomemcache.ErrCacheMiss) {
		value = []byte("from the database")
		err = cache.Set("user:42", value, time.Hour)
	}
	if err != nil {
		return err
	}
	fmt.Printf("%s\n", value)
	return nil
}
