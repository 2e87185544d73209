package ringstore

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// BeforeChunkReads calls before ahead of each read of chunks. Of the store's tasks,
// only the mirror and the probe go on. No call may be running.
func (s *Store) BeforeChunkReads(before func(context.Context)) {
	s.stopTasks()
	s.tasks.Wait()
	s.etcd.KV = chunkReads{s.etcd.KV, s.prefix + chunkArea, before}
	var life context.Context
	life, s.stopTasks = context.WithCancel(context.Background())
	s.tasks.Go(func() { s.follow(life) })
	s.tasks.Go(func() { s.probe(life) })
}

type chunkReads struct {
	clientv3.KV
	prefix string
	before func(context.Context)
}

func (c chunkReads) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if strings.HasPrefix(key, c.prefix) {
		c.before(ctx)
	}
	return c.KV.Get(ctx, key, options...)
}
