package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/examples/kv"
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

func (s *recordStore) put(keys []string, values [][]byte) error {
	writes := make([]records.Write, len(keys))
	for i, key := range keys {
		writes[i] = records.Write{Key: key, Value: values[i]}
	}
	return errors.Join(s.records.WriteMany(ctx, writes)...)
}

func (s *recordStore) get(keys []string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	for i, result := range s.records.GetMany(ctx, keys) {
		if result.Err != nil {
			return nil, result.Err
		}
		values[i] = result.Value
	}
	return values, nil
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

// memoryStore is a recordStore on records.Memory.
type memoryStore struct{ *recordStore }

func startMemoryStore() shardedStore {
	s := startRecordStore(serve(), func(args ...string) *exec.Cmd { return peerCommand(memoryNodeRole, args...) })
	s.records = must(records.NewClient(s.ring, records.ClientConfig{}))
	return memoryStore{s}
}

func (s memoryStore) awaitDeletion() {
	epoch := must(s.coordinator.Ring(ctx, storeRing)).Epoch
	for _, n := range s.nodes {
		reply := must(http.Get(fmt.Sprintf("http://%s%s?epoch=%d", n.url, deletedPath, epoch)))
		check(reply.Body.Close())
		if reply.StatusCode != http.StatusOK {
			panic(reply.Status)
		}
	}
}

const (
	memoryNodeRole = "memory-node"
	// deletedPath is answered once the node is at an epoch, and has records only in its own ranges.
	deletedPath = "/deleted"
)

// serveMemoryNode is this program as a node of a memoryStore.
func serveMemoryNode() {
	config := records.Config{Node: node.Config{Ring: storeRing}, Storage: new(records.Memory), Listen: "127.0.0.1:0"}
	flags := flag.NewFlagSet(memoryNodeRole, flag.ExitOnError)
	server := flags.String("server", "", "")
	flags.StringVar(&config.Node.ID, "id", "", "")
	flags.StringVar(&config.Node.Dir, "dir", "", "")
	flags.BoolVar(&config.Node.AwaitJoin, "await-join", false, "")
	check(flags.Parse(os.Args[1:]))
	config.Node.Endpoints = []string{*server}
	config.Wrap = func(n *records.Node, next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != deletedPath {
				next.ServeHTTP(w, r)
				return
			}
			check(n.Client().WaitFor(ctx, must(strconv.ParseUint(r.FormValue("epoch"), 10, 64))))
			for rg := range n.Client().Ring().All() {
				if rg.Owners[0] != config.Node.ID {
					poll("a range is dropped", func() bool { return isEmpty(config.Storage, rg.Span) })
				}
			}
		})
	}
	check(records.Run(ctx, config))
}

func isEmpty(storage records.Storage, span ring.Span) bool {
	empty := true
	check(storage.Scan(ctx, records.Position{Hash: span.First}, span.Last, func(records.Record) bool {
		empty = false
		return false
	}))
	return empty
}

// diskStore is a recordStore of examples/kv.
type diskStore struct{ *recordStore }

// programs are the paths of one version's programs.
type programs struct{ ringward, kv string }

func startDiskStore(p programs) shardedStore {
	s := startRecordStore(serveWith(p.ringward, must(os.MkdirTemp(scratch, "data"))), func(args ...string) *exec.Cmd { return exec.Command(p.kv, args...) })
	s.records = must(kv.NewClient(s.ring))
	return diskStore{s}
}

// awaitDeletion does not wait, since the example does not tell.
func (diskStore) awaitDeletion() {}

var todaysPrograms = sync.OnceValue(func() programs {
	return programs{ringward: ringward(), kv: build(root, "./examples/kv/cmd/kv")}
})

const releasedCommit = "0efad38bb868907e079bfd09ef99d7782b8f7b1e"

// releasedPrograms builds the first release from git's history.
func releasedPrograms() (programs, error) {
	archive, err := exec.Command("git", "-C", root, "archive", "--format=zip", releasedCommit).Output()
	if err != nil {
		return programs{}, fmt.Errorf("git cannot give commit %.7s: %w", releasedCommit, err)
	}
	source := filepath.Join(scratch, "released")
	check(os.CopyFS(source, must(zip.NewReader(bytes.NewReader(archive), int64(len(archive))))))
	return programs{ringward: build(source, "./cmd/ringward"), kv: build(source, "./examples/kv/cmd/kv")}, nil
}
