package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

const memoryNodeRole = "memory-node"

// memoryStore is a recordStore on records.Memory.
type memoryStore struct{ *recordStore }

func startMemoryStore() shardedStore {
	s := startRecordStore(serve(), func(args ...string) *exec.Cmd { return peerCommand(memoryNodeRole, args...) })
	s.records = must(records.NewClient(s.ring, records.ClientConfig{}))
	return memoryStore{s}
}

func (s memoryStore) fill(data *dataset) {
	s.askSources(fmt.Sprintf("/fill?records=%d&size=%d&", len(data.records), data.valueSize))
}

func (s memoryStore) awaitDeletion() { s.askSources("/deleted?") }

// askSources calls the three first nodes, which answer as of the present epoch.
func (s memoryStore) askSources(pathAndQuery string) {
	epoch := must(s.coordinator.Ring(ctx, storeRing)).Epoch
	each(3, 3, func(i int) {
		reply, err := http.Get(fmt.Sprintf("http://%s%sepoch=%d", s.nodes[i].url, pathAndQuery, epoch))
		check(err)
		check(reply.Body.Close())
		if reply.StatusCode != http.StatusOK {
			panic(reply.Status)
		}
	})
}

func (s memoryStore) readMoved(_ *dataset, visit func(key string, value []byte)) {
	for rg := range s.after.All() {
		if rg.Owners[0] == fourthNode {
			check(s.records.Scan(ctx, rg.Span, func(key string, value []byte) error {
				visit(key, value)
				return nil
			}))
		}
	}
}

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
		m := memoryNode{Node: n, id: config.Node.ID, storage: config.Storage}
		mux := http.NewServeMux()
		mux.Handle("/", next)
		mux.HandleFunc("/fill", m.fill)
		mux.HandleFunc("/deleted", m.awaitDeletion)
		return mux
	}
	check(records.Run(ctx, config))
}

type memoryNode struct {
	*records.Node
	id      string
	storage records.Storage
}

func (m memoryNode) ringOf(r *http.Request) *ring.Ring {
	check(m.Client().WaitFor(ctx, must(strconv.ParseUint(r.FormValue("epoch"), 10, 64))))
	return m.Client().Ring()
}

// fill merges the node's share of a dataset one record at a time, as single writes do.
func (m memoryNode) fill(_ http.ResponseWriter, r *http.Request) {
	current := m.ringOf(r)
	data := newDataset(must(strconv.Atoi(r.FormValue("records"))), must(strconv.Atoi(r.FormValue("size"))))
	for _, record := range data.records {
		key := keyOf(record)
		if owner, _ := current.Owner(key); owner.ID == m.id {
			at := records.Position{Hash: current.Hash(key), Key: []byte(key)}
			check(m.storage.Merge(ctx, []records.Record{{Position: at, Stamp: guard.NewStamp(1, 0, 0), Value: data.valueOf(record)}}))
		}
	}
}

// awaitDeletion answers once the node has records only in its own ranges.
func (m memoryNode) awaitDeletion(_ http.ResponseWriter, r *http.Request) {
	for rg := range m.ringOf(r).All() {
		if rg.Owners[0] != m.id {
			poll("a range is dropped", func() bool { return m.isEmpty(rg.Span) })
		}
	}
}

func (m memoryNode) isEmpty(span ring.Span) bool {
	empty := true
	check(m.storage.Scan(ctx, records.Position{Hash: span.First}, span.Last, func(records.Record) bool {
		empty = false
		return false
	}))
	return empty
}
