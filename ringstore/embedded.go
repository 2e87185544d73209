package ringstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/dustin/go-humanize"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcd "go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// The least Config.Quota, and its default.
const (
	MinQuota     = 4 << 20
	DefaultQuota = 2 << 30
)

// What a data directory holds, beside its lock.
const (
	etcdDir = "etcd"
	// A restore fills stagingDir and then renames it.
	stagingDir = "etcd.restoring"
	// progressFile says how far etcdDir is known to have come.
	progressFile = "progress"
)

// walSegment is a quarter of etcd's default. Two are allocated from the start.
const walSegment = 16 << 20

var shortenWAL = sync.OnceFunc(func() { wal.SegmentSizeBytes = walSegment })

// embedded is an etcd server inside this process, with no port open.
type embedded struct {
	dir    string
	quota  int64
	server *etcd.Etcd
	lock   *fileutil.LockedFile

	progress *datadir.ProgressFile
	// serving says that server runs on etcdDir, and not on a restore's stagingDir.
	serving bool
	log     *slog.Logger
}

// lock takes a data directory for this process.
func lock(config Config) (*embedded, error) {
	e := &embedded{dir: config.DataDir, quota: cmp.Or(config.Quota, DefaultQuota), log: cmp.Or(config.Log, slog.New(slog.DiscardHandler))}
	if e.dir == "" {
		return nil, errors.New("no data directory given")
	}
	if e.quota < MinQuota {
		return nil, fmt.Errorf("a quota of %d bytes is too small: give at least %d MiB", e.quota, MinQuota>>20)
	}
	err := os.MkdirAll(e.dir, 0o700)
	if err == nil {
		// etcd's own lock would make a second process wait, and then take over.
		e.lock, err = fileutil.TryLockFile(e.path("lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("data directory %s is in use by another ringward process: stop that one, or choose another --data-dir", e.dir)
	} else if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	e.progress, err = datadir.OpenProgress(e.path(progressFile))
	if err != nil {
		_ = e.lock.Close()
		return nil, fmt.Errorf("data directory: %w", err)
	}
	return e, nil
}

func (e *embedded) path(name string) string { return filepath.Join(e.dir, name) }

// serve starts etcd on the directory's data.
func (e *embedded) serve(ctx context.Context, log *slog.Logger) (*clientv3.Client, error) {
	if !fileutil.Exist(e.path(etcdDir)) && fileutil.Exist(e.path(stagingDir)) {
		return nil, errRestoring
	}
	if err := e.checkFiles(); err != nil {
		return nil, err
	}
	client, err := e.start(ctx, etcdDir, log)
	if err != nil {
		return nil, err
	}
	// From here on, a database that holds nothing is a damaged one.
	e.server.Server.Backend().ForceCommit()
	if err := e.progress.Set(datadir.Progress{LogIndex: e.server.Server.CommittedIndex()}); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	// This comes second, or a crash could leave the files marked beside the progress of others.
	if err := datadir.MarkTracked(e.path(etcdDir)); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	e.serving = true
	return client, nil
}

func (e *embedded) start(ctx context.Context, name string, log *slog.Logger) (_ *clientv3.Client, err error) {
	if free := diskFree(e.dir); free < diskReserve && !fileutil.Exist(e.path(name)) {
		return nil, fmt.Errorf("the disk of %s has %s free, and a new store needs %s", e.dir, humanize.IBytes(free), humanize.IBytes(diskReserve))
	}
	shortenWAL()
	if e.server, err = etcd.StartEtcd(embeddedConfig(e.path(name), log)); err != nil {
		return nil, fmt.Errorf("starting etcd in %s: %w", e.dir, err)
	}
	select {
	case <-e.server.Server.ReadyNotify():
		return v3client.New(e.server.Server), nil
	case <-e.server.Server.StopNotify():
		return nil, fmt.Errorf("etcd in %s stopped while starting", e.dir)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func embeddedConfig(dir string, log *slog.Logger) *etcd.Config {
	c := etcd.NewConfig()
	c.Dir, c.QuotaBackendBytes = dir, -1 // tend keeps the quota
	c.ListenClientUrls, c.AdvertiseClientUrls, c.ListenPeerUrls = nil, nil, nil
	c.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}} // a label, never bound
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	// A lone member has nobody to lose an election to. Short ticks start it in
	// under 100 ms, and allow leases of one second.
	c.TickMs, c.ElectionMs = 10, 100
	// Nor has it followers to keep a log for. An entry may be over a megabyte,
	// and by default 5,000 stay in memory and 10,000 are read again at each start.
	c.SnapshotCount, c.SnapshotCatchUpEntries, c.MaxWalFiles = 500, 1, 1
	// The default list of free pages splits any large run for a small value, so that
	// checkpoints find none and the file grows for ever. This one fills from the front.
	c.BackendFreelistType = "array"
	// etcd reports a failed disk write through its logger as it exits, so errors must be shown.
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	c.ZapLoggerBuilder = etcd.NewZapLoggerBuilder(zap.New(zapcore.NewCore(encoder, zapcore.AddSync(etcdLog{log}), zap.ErrorLevel)))
	return c
}

type etcdLog struct{ log *slog.Logger }

func (l etcdLog) Write(line []byte) (int, error) {
	level := slog.LevelError
	if bytes.Contains(line, []byte("missing term information")) {
		level = slog.LevelDebug // said on a first start, before the first flush; etcd tries again
	}
	l.log.Log(context.Background(), level, "embedded etcd", "said", string(bytes.TrimSpace(line)))
	return len(line), nil
}

func (e *embedded) stop() {
	if e.server != nil {
		e.server.Close()
		e.server = nil
	}
}

func (e *embedded) close() {
	if !e.serving {
		e.stop()
	} else if err := e.stopAndSeal(); err != nil {
		e.log.Error("cannot take the data directory's checksum", "error", err)
	}
	_ = e.progress.Close()
	_ = e.lock.Close()
}
