package ringstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcdtxn "go.etcd.io/etcd/server/v3/etcdserver/txn"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// Salvage writes a backup from the data directory of a coordinator that is not
// running, and returns etcd's revision: of several members' directories, the one
// with the highest is the newest.
//
// It reads a copy of etcd's database and starts no raft, so it needs no quorum and
// calls no member. That leaves out what only etcd's log has: after a crash, the
// last tenth of a second.
func Salvage(ctx context.Context, dataDir string, to io.Writer) (revision int64, err error) {
	if !fileutil.Exist(filepath.Join(dataDir, etcdDir)) && !fileutil.Exist(filepath.Join(dataDir, memberDir)) {
		return 0, fmt.Errorf("%s holds no coordinator's data: name the --data-dir that serve was given", dataDir)
	}
	config := Config{DataDir: dataDir}
	s := newStore(config)
	defer s.Close()
	s.embedded, err = lockDataDir(config)
	if err != nil {
		return 0, err
	}
	err = s.embedded.readCopy(ctx, func(offline *Store, newest int64) error {
		revision = newest
		noQueue := func(string) (func(), error) { return func() {}, nil }
		_, err := offline.WriteBackup(ctx, to, BackupOptions{TakeTurn: noQueue, AllowPartial: true})
		return err
	})
	return revision, err
}

// readCopy calls read with a store that answers reads from a checked copy of the database.
func (e *embedded) readCopy(ctx context.Context, read func(offline *Store, revision int64) error) error {
	scratch, err := os.MkdirTemp("", "ringward-salvage")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	database := filepath.Join(scratch, "db")
	if err := datadir.CopyDatabase(e.path(e.data), e.progress.Get(), database); err != nil {
		return err
	}

	files := backend.NewDefaultBackend(zap.NewNop(), database)
	defer files.Close()
	keys := mvcc.NewStore(zap.NewNop(), files, &lease.FakeLessor{}, mvcc.StoreConfig{})
	defer keys.Close()
	s := newStore(Config{})
	defer s.Close()
	s.etcd = clientv3.NewCtxClient(ctx)
	s.etcd.KV = clientv3.NewKVFromKVClient(offlineKeys{keys: keys}, nil)

	format, err := s.readFormat(ctx)
	if err != nil {
		return err
	}
	if format == "" {
		return errors.New("this member never received its cluster's data: use another's directory")
	}
	return read(s, keys.Rev())
}

// offlineKeys answers reads from a database that no etcd runs on. It has no other calls.
type offlineKeys struct {
	etcdserverpb.KVClient
	keys mvcc.KV
}

func (o offlineKeys) Range(ctx context.Context, request *etcdserverpb.RangeRequest, _ ...grpc.CallOption) (*etcdserverpb.RangeResponse, error) {
	const withTotalCount = false
	found, _, err := etcdtxn.Range(ctx, zap.NewNop(), o.keys, request, withTotalCount)
	return found, err
}
