package ringstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/dustin/go-humanize"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcd "go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ringstore/internal/datadir"
)

// What a data directory holds.
const (
	lockFile = "lock"
	etcdDir  = "etcd"
	// A restore fills stagingDir and then renames it.
	stagingDir = "etcd.restoring"
	// progressFile says how far etcdDir is known to have come.
	progressFile = "progress"
)

// walSegment is the size of one file of etcd's write-ahead log, and a quarter of
// etcd's default. Two are allocated from the start.
const walSegment = 16 << 20

var shortenWAL = sync.OnceFunc(func() { wal.SegmentSizeBytes = walSegment })

// embedded is an etcd server inside this process. It opens no port.
type embedded struct {
	dir string
	// data is where in dir etcd's files are: etcdDir, or memberDir.
	data   string
	quota  int64
	server *etcd.Etcd
	lock   *fileutil.LockedFile

	progress *datadir.ProgressFile
	// commits has the last two commit indexes that syncedIndex has seen.
	commits struct {
		sync.Mutex
		beforeLast, last uint64
	}
	// serving says that server runs on data, and not on a restore's stagingDir.
	serving bool
	log     *slog.Logger
}

// embed makes the store one on an embedded etcd, and starts that.
func (s *Store) embed(ctx context.Context, config Config) (err error) {
	s.embedded, err = lockDataDir(config)
	if err != nil {
		return err
	}
	s.onlyWriter = true // this etcd has no port and no peers, and its data directory is locked
	s.etcd, err = s.embedded.serve(ctx)
	return err
}

// lockDataDir takes a data directory for this process. It does not start etcd.
func lockDataDir(config Config) (*embedded, error) {
	e := &embedded{dir: config.DataDir, quota: cmp.Or(config.Quota, DefaultQuota), log: config.logger()}
	if e.dir == "" {
		return nil, errors.New("no data directory given")
	}
	if e.quota < MinQuota {
		return nil, fmt.Errorf("a quota of %d bytes is too small: give at least %d MiB", e.quota, MinQuota>>20)
	}
	err := os.MkdirAll(e.dir, 0o700)
	if err != nil {
		return nil, dataDirError(err)
	}
	// etcd's own lock would make a second process wait for ever, and then take over.
	e.lock, err = takeLock(e.path(lockFile))
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("data directory %s is in use by another ringward process: stop that one, or choose another --data-dir", e.dir)
	}
	if err != nil {
		return nil, dataDirError(err)
	}
	if err := e.findData(); err != nil {
		_ = e.lock.Close()
		return nil, err
	}
	e.progress, err = datadir.OpenProgress(e.path(progressFile))
	if err != nil {
		_ = e.lock.Close()
		return nil, dataDirError(err)
	}
	return e, nil
}

// takeLock tries for about a second, because a lock can outlast its holder by a
// moment. A process that was killed may still be exiting. And a child that the holder
// was starting has a copy of the locked file until it has become its own program.
func takeLock(path string) (*fileutil.LockedFile, error) {
	const (
		tries = 100
		pause = 10 * time.Millisecond
	)
	return backoff.Retry(context.Background(), func() (*fileutil.LockedFile, error) {
		lock, err := fileutil.TryLockFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil && !errors.Is(err, fileutil.ErrLocked) {
			return nil, backoff.Permanent(err)
		}
		return lock, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pause)), backoff.WithMaxTries(tries))
}

func dataDirError(err error) error { return fmt.Errorf("data directory: %w", err) }

func (e *embedded) path(name string) string { return filepath.Join(e.dir, name) }

// serve starts etcd on the directory's data, once that has been checked.
func (e *embedded) serve(ctx context.Context) (*clientv3.Client, error) {
	if e.isMember() && fileutil.Exist(e.path(memberDir)) {
		if err := e.becomeLone(); err != nil {
			return nil, err
		}
	}
	if err := e.checkFiles(); err != nil {
		return nil, err
	}
	client, err := e.start(ctx, etcdDir)
	if err != nil {
		return nil, err
	}
	if err := e.noteStarted(); err != nil {
		return nil, dataDirError(err)
	}
	e.serving = true
	return client, nil
}

// start runs etcd on etcdDir or stagingDir.
func (e *embedded) start(ctx context.Context, name string) (*clientv3.Client, error) {
	if err := e.launch(embeddedConfig(e.path(name), e.log)); err != nil {
		return nil, err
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

// launch starts etcd, and does not wait for it to be ready.
func (e *embedded) launch(config *etcd.Config) error {
	isNew := !fileutil.Exist(filepath.Join(config.Dir, "member"))
	if free := durable.FreeSpace(e.dir); isNew && free < diskReserve {
		return fmt.Errorf("the disk of %s has %s free, and a new store needs %s", e.dir, humanize.IBytes(free), humanize.IBytes(diskReserve))
	}
	shortenWAL()
	server, err := etcd.StartEtcd(config)
	if err != nil {
		return fmt.Errorf("starting etcd in %s: %w", e.dir, err)
	}
	e.server = server
	return nil
}

func embeddedConfig(dir string, log *slog.Logger) *etcd.Config {
	c := etcd.NewConfig()
	c.Dir = dir
	c.QuotaBackendBytes = -1 // keepWithinQuota does that job
	c.ListenClientUrls, c.AdvertiseClientUrls, c.ListenPeerUrls = nil, nil, nil
	c.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}} // a label, never bound
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	// A new store gets ids of its own, so that no member of the one that it replaces can talk to it.
	c.InitialClusterToken = rand.Text()
	// A lone member has nobody to lose an election to. Short ticks start it in
	// under 100 ms, and allow leases of one second.
	c.TickMs = 10
	c.ElectionMs = 100
	// Nor has it followers to keep a log for. An entry may be over a megabyte,
	// and by default 5,000 stay in memory and 10,000 are read again at each start.
	c.SnapshotCount = 500
	c.SnapshotCatchUpEntries = 1
	c.MaxWalFiles = 1
	// The default list of free pages splits any large run for a small value, so that
	// checkpoints find none and the file grows for ever. This one fills from the front.
	c.BackendFreelistType = "array"
	// etcd reports a failed disk write through its logger as it exits, so errors must be shown.
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	errorsOnly := zapcore.NewCore(encoder, zapcore.AddSync(etcdLog{log}), zap.ErrorLevel)
	c.ZapLoggerBuilder = etcd.NewZapLoggerBuilder(zap.New(errorsOnly))
	return c
}

// etcdLog passes the lines of etcd's log on to the coordinator's.
type etcdLog struct{ log *slog.Logger }

func (l etcdLog) Write(line []byte) (int, error) {
	level := slog.LevelError
	if bytes.Contains(line, []byte("learner is not ready")) {
		level = slog.LevelDebug // it is promoted a moment later
	}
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
	if e.serving {
		if err := e.stopWithChecksum(); err != nil {
			e.log.Error("cannot take the data directory's checksum", "error", err)
		}
	}
	e.stop()
	_ = e.progress.Close()
	_ = e.lock.Close()
}
