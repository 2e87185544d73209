package ringstore

import (
	"context"
	"crypto/rand"
)

// PutFiller stores a value under a new key that is part of no ring.
func (s *Store) PutFiller(ctx context.Context, value string) error {
	_, err := s.etcd.Put(ctx, "filler/"+rand.Text(), value)
	return err
}
