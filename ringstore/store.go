// Package ringstore is all that knows etcd. It stores epochs, changes and
// leases, elects a leader, and embeds the etcd server. It never decides what to
// store.
//
// Requests are answered from the mirror: a [Snapshot] of every ring in memory,
// which one etcd watch keeps current. A write is a transaction that depends on a
// snapshot, and fails with [ErrStale] if that is out of date. keys.go lists what
// is stored.
package ringstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
)

// DefaultPrefix is where the keys are unless Config says otherwise.
const DefaultPrefix = "/ringward/"

// Every call to etcd has a timeout, since its client would otherwise wait for ever.
const (
	callTimeout = 5 * time.Second
	// briefTimeout is for a call that is soon made again, or that only tidies up.
	briefTimeout = time.Second
)

// Config says which etcd to use: an embedded one in DataDir, unless there are Endpoints.
type Config struct {
	DataDir string
	// Quota is how many bytes the embedded etcd may hold; DefaultQuota if zero.
	Quota   int64
	Cluster ClusterConfig

	Endpoints          []string
	TLS                *tls.Config
	Username, Password string
	Prefix             string
	// Compact drops the old revisions of an external etcd, for all its users.
	Compact bool

	Log *slog.Logger
}

// Store is one coordinator's access to etcd. It is safe for concurrent use.
type Store struct {
	etcd   *clientv3.Client
	prefix string
	log    *slog.Logger
	// id tells this store from other coordinators' in the election.
	id string
	// onlyWriter is what OnlyWriter returns.
	onlyWriter bool

	// embedded is the etcd server in this process, or nil with an external etcd.
	embedded *embedded
	// cluster is nil unless that server is a member of a cluster.
	cluster *cluster
	// memberEra is replaced whenever calls that are under way should start again.
	memberEra atomic.Pointer[memberEra]

	// These are used only with an external etcd.
	members []member
	// login is a client with no user, through which one that has a user logs in.
	login    *clientv3.Client
	renewals renewalStreams

	// formatRevision is the revision at which the format key was written.
	formatRevision atomic.Int64
	// formatUnknown says that the format key has been overwritten with another format.
	formatUnknown atomic.Bool
	// leading says that Lead has been elected.
	leading atomic.Bool
	// longReads counts the reads under way that may cover a whole history. Compaction waits for them.
	longReads atomic.Int64

	// registry is what Registry returns.
	registry atomic.Pointer[Registry]

	mirror  mirror
	keyring keyringMirror
	// cancelWatch ends the mirror's present watch, after which another begins.
	cancelWatch atomic.Pointer[context.CancelCauseFunc]
	syncs       sharedSyncs
	health      health
	// leasesChanged wakes maintainLeases.
	leasesChanged chan struct{}

	stopTasks context.CancelFunc
	tasks     sync.WaitGroup
}

// Open returns once the mirror holds every ring; ctx bounds only that wait.
func Open(ctx context.Context, config Config) (*Store, error) {
	s := newStore(config)
	if err := s.open(ctx, config); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func newStore(config Config) *Store {
	s := &Store{
		id:            rand.Text(),
		prefix:        DefaultPrefix,
		log:           config.logger(),
		leasesChanged: make(chan struct{}, 1),
		stopTasks:     func() {},
	}
	s.mirror.init()
	s.renewals.init()
	s.memberEra.Store(newMemberEra())
	return s
}

func (c Config) logger() *slog.Logger { return cmp.Or(c.Log, slog.New(slog.DiscardHandler)) }

func (s *Store) open(ctx context.Context, config Config) error {
	reachEtcd := s.embed
	if len(config.Endpoints) > 0 {
		reachEtcd = s.connect
	} else if config.Cluster.Peer != "" {
		reachEtcd = s.startMember
	}
	if err := reachEtcd(ctx, config); err != nil {
		return err
	}
	if err := s.reload(ctx); err != nil {
		return err
	}
	s.health.noteProbe(nil)

	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stopTasks = stop
	start := func(task func(context.Context)) { s.tasks.Go(func() { task(background) }) }
	start(s.follow)
	start(s.probe)
	for snap := range s.Snapshots() {
		_ = s.addGrantKeys(ctx, snap) // before any renewal is answered; maintainLeases tries again
	}
	start(s.maintainLeases)
	if s.embedded != nil {
		start(s.keepWithinQuota)
	} else {
		start(s.recheckDamagedRings)
		start(s.askWhetherFull)
	}
	if s.embedded != nil || config.Compact {
		start(s.compactRegularly)
	}
	if len(s.members) > 1 {
		start(s.chooseMembersRegularly)
	}
	if s.cluster != nil {
		s.cluster.reach(stageServing)
		s.cluster.tasks.Go(s.cluster.watchMembers)
	}
	return nil
}

// OnlyWriter reports whether it is certain that no other coordinator uses this
// store's etcd. Such a store leads without an election, its mirror is never
// behind a write that has been answered, and it has seen every renewal of a lease.
func (s *Store) OnlyWriter() bool { return s.onlyWriter }

// Close stops the mirror and then etcd. No call may be running or follow.
func (s *Store) Close() {
	s.stopTasks()
	s.tasks.Wait()
	s.closeMembers()
	if s.cluster != nil {
		s.cluster.close()
	}
	for _, client := range []*clientv3.Client{s.etcd, s.login} {
		if client != nil {
			_ = client.Close() // an embedded client reports "context canceled" on success
		}
	}
	if s.embedded != nil {
		s.embedded.close()
	}
}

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

// every yields at once, and then after each pause, until ctx ends.
func every(ctx context.Context, pause time.Duration) func(yield func() bool) {
	return func(yield func() bool) {
		for ctx.Err() == nil {
			if !yield() {
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	}
}
