// Package ringstore is all that knows etcd. It stores epochs, changes and
// leases, elects a leader, embeds the etcd server, and keeps a mirror of every
// ring from one watch. It never decides what to store.
package ringstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/ringward/ringward/internal/refusal"
)

// Format is the version of the keys and values that the store keeps in etcd.
const Format = 1

// DefaultPrefix is where the keys are unless Config says otherwise.
const DefaultPrefix = "/ringward/"

// patience bounds each call to etcd, whose client would otherwise wait for ever.
const patience = 5 * time.Second

// Config says which etcd to use: an embedded one in DataDir, unless there are Endpoints.
type Config struct {
	DataDir string

	Endpoints          []string
	TLS                *tls.Config
	Username, Password string
	Prefix             string

	Log *slog.Logger
}

// Store is safe for concurrent use.
type Store struct {
	etcd *clientv3.Client
	// embedded is nil with an external etcd. Without others to write, the
	// mirror is never behind anything that has been answered.
	embedded *embedded
	prefix   string
	log      *slog.Logger

	mirror  mirror
	contact contact
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// Open returns once the mirror holds every ring; ctx bounds only that wait.
func Open(ctx context.Context, config Config) (*Store, error) {
	s, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := s.reload(ctx); err != nil {
		s.Close()
		return nil, err
	}
	var life context.Context
	life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.contact.note(nil)
	s.tasks.Go(func() { s.follow(life) })
	s.tasks.Go(func() { s.probe(life) })
	return s, nil
}

func connect(ctx context.Context, config Config) (s *Store, err error) {
	s = &Store{
		prefix: strings.TrimSuffix(cmp.Or(config.Prefix, DefaultPrefix), "/") + "/",
		log:    cmp.Or(config.Log, slog.New(slog.DiscardHandler)), stop: func() {},
	}
	s.mirror.init()
	if len(config.Endpoints) == 0 {
		s.embedded, s.etcd, err = embed(ctx, config.DataDir, s.log)
		return s, err
	}
	s.etcd, err = clientv3.New(clientv3.Config{
		Endpoints: config.Endpoints, TLS: config.TLS, Username: config.Username, Password: config.Password,
		DialTimeout: patience, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second, Logger: zap.NewNop(),
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd at %s: %w", strings.Join(config.Endpoints, ", "), err)
	}
	return s, nil
}

// Close stops the mirror and then etcd. No call may be running or follow.
func (s *Store) Close() {
	s.stop()
	s.tasks.Wait()
	_ = s.etcd.Close() // an embedded client reports "context canceled" on success
	if s.embedded != nil {
		s.embedded.close()
	}
}

// claimFormat marks a new store with Format, and refuses one of another.
func (s *Store) claimFormat(ctx context.Context) error {
	found, err := s.get(ctx, formatKey)
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 {
		t := s.begin("").when(clientv3.Compare(clientv3.CreateRevision(s.prefix+formatKey), "=", 0))
		t.putRaw(formatKey, strconv.Itoa(Format))
		if _, err := t.commit(ctx); err != nil && !errors.Is(err, ErrStale) {
			return err
		}
		return s.claimFormat(ctx)
	}
	if stored := string(found.Kvs[0].Value); stored != strconv.Itoa(Format) {
		return fmt.Errorf("the stored data has format %.20q, and this version of Ringward reads format %d: use the version that wrote it, or a later one", stored, Format)
	}
	return nil
}

// get reads a key, which is given without the prefix.
func (s *Store) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := s.etcd.Get(ctx, s.prefix+key, options...)
	return found, explain(err)
}

// until makes a read or a delete a range that ends before this key.
func (s *Store) until(key string) clientv3.OpOption { return clientv3.WithRange(s.prefix + key) }

// explain words an error of etcd for the user whose request met it.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrNoSpace):
		return refusal.Full.Errorf("etcd has reached its storage quota, so nothing new can be stored: free space as the operations guide says (%w)", err)
	}
	return refusal.Unavailable.Errorf("etcd did not answer; repeating the request is harmless (%w)", err)
}
