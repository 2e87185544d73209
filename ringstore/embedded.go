package ringstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcd "go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// embedded is an etcd server inside this process, with no port open.
type embedded struct {
	server *etcd.Etcd
	lock   *fileutil.LockedFile
}

func embed(ctx context.Context, dir string, log *slog.Logger) (*embedded, *clientv3.Client, error) {
	if dir == "" {
		return nil, nil, errors.New("no data directory given")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, fmt.Errorf("data directory: %w", err)
	}
	// etcd's own lock would make a second process wait, and then take over.
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, nil, fmt.Errorf("data directory %s is in use by another ringward process: stop that one, or choose another --data-dir", dir)
	} else if err != nil {
		return nil, nil, fmt.Errorf("data directory: %w", err)
	}
	e := &embedded{lock: lock}
	if e.server, err = etcd.StartEtcd(embeddedConfig(filepath.Join(dir, "etcd"), log)); err != nil {
		_ = lock.Close()
		return nil, nil, fmt.Errorf("starting etcd in %s: %w", dir, err)
	}
	select {
	case <-e.server.Server.ReadyNotify():
		return e, v3client.New(e.server.Server), nil
	case <-e.server.Server.StopNotify():
		err = fmt.Errorf("etcd in %s stopped while starting", dir)
	case <-ctx.Done():
		err = ctx.Err()
	}
	e.close()
	return nil, nil, err
}

func embeddedConfig(dir string, log *slog.Logger) *etcd.Config {
	c := etcd.NewConfig()
	c.Dir = dir
	c.ListenClientUrls, c.AdvertiseClientUrls, c.ListenPeerUrls = nil, nil, nil
	c.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}} // a label, never bound
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	// A lone member has nobody to lose an election to. Short ticks start it in
	// under 100 ms, and allow leases of one second.
	c.TickMs, c.ElectionMs = 10, 100
	c.AutoCompactionMode, c.AutoCompactionRetention = etcd.CompactorModePeriodic, "1m"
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

func (e *embedded) close() {
	e.server.Close()
	_ = e.lock.Close()
}
