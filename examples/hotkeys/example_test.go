package hotkeys_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ringward/ringward/examples/hotkeys"
)

func Example() {
	ctx := context.Background()
	counts := map[string]int{} // stands for your store
	increment := func(key string) { counts[key]++ }
	get := func(_ context.Context, key string) (int, error) { return counts[key], nil }

	get = hotkeys.Cache(hotkeys.Coalesce(get, time.Second), 100*time.Millisecond)

	likes := hotkeys.Split(16)
	increment(likes.Any("likes:42"))
	parts, err := hotkeys.Gather(ctx, likes, "likes:42", get) // add them up
	if err != nil {
		log.Fatal(err)
	}
	total := 0
	for _, part := range parts {
		total += part
	}
	fmt.Println(total)
	// Output: 1
}
