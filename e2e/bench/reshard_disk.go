package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/examples/kv"
)

// diskStore is a recordStore of examples/kv.
type diskStore struct{ *recordStore }

// programs are the paths of one version's programs.
type programs struct{ ringward, kv string }

func startDiskStore(p programs) shardedStore {
	s := startRecordStore(serveWith(p.ringward, must(os.MkdirTemp(scratch, "data"))), func(args ...string) *exec.Cmd { return exec.Command(p.kv, args...) })
	s.records = must(kv.NewClient(s.ring))
	return diskStore{s}
}

func (s diskStore) fill(data *dataset) {
	inBatches(data, func(keys []string) {
		writes := make([]records.Write, len(keys))
		for i, key := range keys {
			writes[i] = records.Write{Key: key, Value: data.valueOf(recordOf(key))}
		}
		check(errors.Join(s.records.WriteMany(ctx, writes)...))
	})
}

// readMoved does not scan, which the first release cannot.
func (s diskStore) readMoved(data *dataset, visit func(key string, value []byte)) {
	inBatches(data, func(keys []string) {
		for i, result := range s.records.GetMany(ctx, keys) {
			check(result.Err)
			visit(keys[i], result.Value)
		}
	})
}

func inBatches(data *dataset, f func(keys []string)) {
	batches := slices.Collect(slices.Chunk(data.records, 64))
	each(len(batches), 16, func(i int) {
		var keys []string
		for _, record := range batches[i] {
			keys = append(keys, keyOf(record))
		}
		f(keys)
	})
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
