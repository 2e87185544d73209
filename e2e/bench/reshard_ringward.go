package main

import (
	"errors"
	"os"
	"os/exec"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

const (
	storeRing  = "kv"
	fourthNode = "d"
)

// recordStore is a shardedStore on a ring with the default settings.
type recordStore struct {
	coordinator *server
	nodes       []*server
	join        change.Batch
	// after has the owners that the join will lead to.
	after   *ring.Ring
	ring    *client.Client
	records *records.Client
}

// startRecordStore runs nodes that wait to be added, and take the flags of examples/kv.
func startRecordStore(coordinator *server, command func(args ...string) *exec.Cmd) *recordStore {
	s := &recordStore{coordinator: coordinator}
	must(coordinator.PutRing(ctx, storeRing, change.Settings{}))
	var first change.Batch
	for _, id := range []string{"a", "b", "c", fourthNode} {
		dir := must(os.MkdirTemp(scratch, "node"))
		n := startAndFind(command("--server", coordinator.url, "--id", id, "--dir", dir, "--await-join"), nodeServing)
		n.dir = dir
		s.nodes = append(s.nodes, n)
		batch := &first
		if id == fourthNode {
			batch = &s.join
		}
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: n.url}})
	}
	must(coordinator.Run(ctx, storeRing, first))
	s.ring = coordinator.dial(storeRing)

	// Placement depends only on the members and their order, so another ring shows what will move.
	must(coordinator.PutRing(ctx, "rehearsal", change.Settings{Handoff: ring.Timed, Tuning: change.Tuning{Overlap: new(ring.Duration(0))}}))
	must(coordinator.Run(ctx, "rehearsal", first))
	must(coordinator.Run(ctx, "rehearsal", s.join))
	s.after = must(coordinator.Snapshot(ctx, "rehearsal", admin.When{}))
	return s
}

func (s *recordStore) put(key string, value []byte) error { return s.records.Put(ctx, key, value) }

func (s *recordStore) get(key string) ([]byte, error) {
	value, _, err := s.records.Get(ctx, key)
	return value, err
}

func (s *recordStore) willMove(key string) bool {
	owner, _ := s.after.Owner(key)
	return owner.ID == fourthNode
}

func (s *recordStore) move() { must(s.coordinator.Run(ctx, storeRing, s.join)) }

func (s *recordStore) processes() []*server { return append([]*server{s.coordinator}, s.nodes...) }

func (s *recordStore) stop() {
	now := must(s.coordinator.Snapshot(ctx, storeRing, admin.When{}))
	if moves, _ := ring.Diff(s.after.Ranges(), now.Ranges()); len(moves) > 0 {
		panic("other ranges have moved than in the rehearsal")
	}
	check(errors.Join(s.records.Close(), s.ring.Close()))
	stopAndRemove(s.processes())
}
