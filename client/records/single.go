package records

import (
	"context"

	"github.com/ringward/ringward/client/node"
)

// Get returns the record of a request's key, for a handler of your own.
func (s Store) Get(ctx context.Context, request *node.Request) (Record, error) {
	return s.Storage.Get(ctx, positionOfRequest(request))
}

// Put stores a value under a request's key, with the request's Stamp and by its Commit.
// Once a shared ring has purged deletes, it fails for stamps from call.Quorum, which knows
// nothing of floors. Where a Client deletes, write with a Client too.
func (s Store) Put(ctx context.Context, request *node.Request, value []byte) error {
	if err := checkLengths(len(request.Key), len(value)); err != nil {
		return err
	}
	record := Record{Position: positionOfRequest(request), Stamp: request.Stamp(), Value: value}
	return request.Commit(ctx, s.encodeWrite(record))
}

func positionOfRequest(request *node.Request) Position {
	return Position{Hash: request.Hash, Key: []byte(request.Key)}
}
