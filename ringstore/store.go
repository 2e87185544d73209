// Package ringstore is all that knows etcd. It stores epochs, changes and
// leases, elects a leader, embeds the etcd server, and keeps a mirror of every
// ring from one watch. It never decides what to store.
package ringstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
)

// Format is the version of the keys and values that the store keeps in etcd.
const Format = 1

// DefaultPrefix is where the keys are unless Config says otherwise.
const DefaultPrefix = "/ringward/"

// patience bounds each call to etcd, whose client would otherwise wait for ever.
const patience = 5 * time.Second

// maxPrefix keeps the keys of the largest transaction within one request.
const maxPrefix = 100

// Config says which etcd to use: an embedded one in DataDir, unless there are Endpoints.
type Config struct {
	DataDir string
	// Quota is how many bytes the embedded etcd may hold; DefaultQuota if zero.
	Quota int64

	Endpoints          []string
	TLS                *tls.Config
	Username, Password string
	Prefix             string
	// Compact drops the old revisions of an external etcd, for all its users.
	Compact bool

	Log *slog.Logger
}

// Store is safe for concurrent use.
type Store struct {
	etcd *clientv3.Client
	// embedded is the etcd server in this process, or nil with an external etcd.
	embedded *embedded
	// onlyWriter is what OnlyWriter returns.
	onlyWriter bool
	members    []member
	// login is a client with no user, through which one that has a user logs in.
	login    *clientv3.Client
	renewals renewals
	lineup   atomic.Pointer[lineup]
	// id tells this store from other coordinators' in the election.
	id, prefix string
	log        *slog.Logger

	// claimed is the revision at which the format key was written.
	claimed atomic.Int64
	// formatUnknown says that the format key has been overwritten with another format.
	formatUnknown atomic.Bool
	// leading says that Lead has been elected.
	leading atomic.Bool
	// longReads counts those under way that may cover a whole history. Compaction waits for them.
	longReads atomic.Int64

	// leasesChanged wakes settleLeases.
	leasesChanged chan struct{}

	mirror  mirror
	contact contact
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// Open returns once the mirror holds every ring; ctx bounds only that wait.
func Open(ctx context.Context, config Config) (*Store, error) {
	s := newStore(config)
	var err error
	if len(config.Endpoints) > 0 {
		err = s.connect(ctx, config)
	} else if s.embedded, err = lock(config); err == nil {
		s.onlyWriter = true // its etcd has no port and no peers, and the data directory is locked
		s.etcd, err = s.embedded.serve(ctx, s.log)
	}
	if err == nil {
		err = s.reload(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	var life context.Context
	life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.contact.note(nil)
	s.tasks.Go(func() { s.follow(life) })
	s.tasks.Go(func() { s.probe(life) })
	for snap := range s.Snapshots() {
		_ = s.addGrantKeys(ctx, snap) // before any renewal is answered; settleLeases tries again
	}
	s.tasks.Go(func() { s.settleLeases(life) })
	if s.embedded != nil {
		s.tasks.Go(func() { s.tend(life) })
	} else {
		s.tasks.Go(func() { s.recheckDamaged(life) })
		s.tasks.Go(func() { s.askForRoom(life) })
	}
	if s.onlyWriter {
		s.tasks.Go(func() { s.compact(life, keepEmbedded) })
	} else if s.embedded != nil || config.Compact {
		s.tasks.Go(func() { s.compact(life, keepExternal) })
	}
	if len(s.members) > 1 {
		s.tasks.Go(func() {
			for range every(life, memberEvery) {
				_ = s.chooseMembers(life) // the probe reports an outage
			}
		})
	}
	return s, nil
}

// OnlyWriter reports whether it is certain that no other coordinator uses this
// store's etcd. Such a store leads without an election, its mirror is never
// behind a write that has been answered, and it has seen every renewal of a lease.
func (s *Store) OnlyWriter() bool { return s.onlyWriter }

func newStore(config Config) *Store {
	s := &Store{id: rand.Text(), prefix: DefaultPrefix, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), stop: func() {}}
	s.mirror.init()
	s.renewals.init()
	s.leasesChanged = make(chan struct{}, 1)
	s.lineup.Store(newLineup())
	return s
}

// connect makes the store one on an external etcd.
func (s *Store) connect(ctx context.Context, config Config) error {
	if s.prefix = strings.TrimSuffix(cmp.Or(config.Prefix, DefaultPrefix), "/") + "/"; len(s.prefix) > maxPrefix {
		return fmt.Errorf("the etcd prefix is %d bytes long; the limit is %d", len(s.prefix), maxPrefix)
	}
	if err := s.dial(ctx, config); err != nil {
		return fmt.Errorf("cannot use etcd at %s: %w", strings.Join(config.Endpoints, ", "), err)
	}
	return nil
}

// Close stops the mirror and then etcd. No call may be running or follow.
func (s *Store) Close() {
	s.stop()
	s.tasks.Wait()
	s.closeMembers()
	for _, client := range []*clientv3.Client{s.etcd, s.login} {
		if client != nil {
			_ = client.Close() // an embedded client reports "context canceled" on success
		}
	}
	if s.embedded != nil {
		s.embedded.close()
	}
}

// unknownFormatError is a value of the format key that this version cannot read.
type unknownFormatError string

func (e unknownFormatError) Error() string {
	return fmt.Sprintf("the stored data has format %.20q, and this version of Ringward reads format %d: use the version that wrote it, or a later one", string(e), Format)
}

// readFormat returns the format key's value, which is empty in a new store. It
// refuses another version's.
func (s *Store) readFormat(ctx context.Context) (stored string, err error) {
	found, err := s.get(ctx, formatKey)
	if err != nil {
		return "", err
	}
	var revision int64
	for _, kv := range found.Kvs {
		if stored, revision = string(kv.Value), kv.ModRevision; stored != restoring && stored != strconv.Itoa(Format) {
			return "", unknownFormatError(stored)
		}
	}
	if stored != restoring || s.claimed.Load() == 0 {
		s.claimed.Store(revision)
	}
	return stored, nil
}

// claimFormat marks a new store with Format, and refuses one that cannot be served.
func (s *Store) claimFormat(ctx context.Context) error {
	for {
		switch stored, err := s.readFormat(ctx); {
		case stored == restoring:
			return errRestoring
		case err != nil || stored != "":
			return err
		}
		t := s.begin("")
		t.putRaw(formatKey, strconv.Itoa(Format))
		if _, err := t.commit(ctx); err != nil && !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// get reads a key, which is given without the prefix.
func (s *Store) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// A read that may have gone to a member which is then left out starts again.
	for {
		attempt, end := context.WithCancel(ctx)
		stop := context.AfterFunc(s.lineup.Load().life, end)
		found, err := s.etcd.Get(attempt, s.prefix+key, options...)
		undisturbed := stop()
		if end(); err == nil || undisturbed || ctx.Err() != nil {
			return found, explain(err)
		}
	}
}

// until makes a read or a delete a range that ends before this key.
func (s *Store) until(key string) clientv3.OpOption { return clientv3.WithRange(s.prefix + key) }

// explain words an error of etcd for the user whose request met it.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrNoSpace):
		return refusal.Full.Errorf("etcd has reached its storage quota, so nothing new is stored and no leader can be elected: compact and defragment it, or raise its quota, and then disarm its alarm (%w)", err)
	case refusesUser(err):
		return refusal.Unavailable.Errorf("etcd refuses this coordinator: give it a user who may read and write every key under the prefix (%w)", err)
	}
	return refusal.Unavailable.Errorf("etcd did not answer; repeating the request is harmless (%w)", err)
}
