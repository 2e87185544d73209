package ringstore

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// registrationTTL is how long a coordinator that has died stays listed.
	registrationTTL = 5 * time.Second
	registerEvery   = time.Second
)

// Registration is what a running coordinator says of itself.
type Registration struct {
	// URL is where clients reach it directly. It is empty if they are not to be told.
	URL     string `json:"url,omitempty"`
	Version string `json:"version"`
	// Peer is the peer address of its embedded etcd, if that is a member of a cluster.
	Peer    string    `json:"peer,omitempty"`
	Started time.Time `json:"started"`
	// NeedsCredentials says that its flags make it ask for credentials, whatever is stored.
	NeedsCredentials bool `json:"needs_credentials,omitempty"`

	// ID is its store's, which is also in the leader key while it leads.
	ID string `json:"-"`
	// Self marks the coordinator that uses this store, and Leader the one that drives the rings.
	Self   bool `json:"-"`
	Leader bool `json:"-"`
}

// Registry is the coordinators that ran at one moment.
type Registry struct {
	// Running is sorted by URL and then by peer address.
	Running []Registration
	// Key is shared by all coordinators of the store. By signing with it, one shows a
	// client that it belongs with the others. It is nil for an only writer.
	Key ed25519.PrivateKey

	keyRevision int64
}

// Self returns the registration of the coordinator that uses this store, if it is listed.
func (r *Registry) Self() (Registration, bool) {
	i := slices.IndexFunc(r.Running, func(c Registration) bool { return c.Self })
	if i < 0 {
		return Registration{}, false
	}
	return r.Running[i], true
}

type storedSigningKey struct {
	Seed []byte `json:"seed"`
}

// Register lists this coordinator until ctx ends, and returns a function that waits
// for it to be taken off the list. It returns after one attempt, and goes on trying
// in the background. An only writer stores nothing and starts nothing.
func (s *Store) Register(ctx context.Context, self Registration) (wait func()) {
	if s.onlyWriter {
		self.ID = s.id
		self.Self = true
		self.Leader = true
		s.registry.Store(&Registry{Running: []Registration{self}})
		return func() {}
	}
	r := registrar{s: s, self: self}
	r.refreshAndLog(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range every(ctx, registerEvery) {
			r.refreshAndLog(ctx)
		}
		if r.timer != clientv3.NoLease {
			s.revokeTimer(ctx, r.timer)
		}
	}()
	return func() { <-done }
}

// registrar keeps one coordinator's registration in etcd, and the store's copy of all of them current.
type registrar struct {
	s     *Store
	self  Registration
	timer clientv3.LeaseID
}

func (r *registrar) refreshAndLog(ctx context.Context) {
	attempt, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := r.refresh(attempt); err != nil && ctx.Err() == nil {
		r.s.log.Debug("cannot register this coordinator", "error", err) // an outage and a full store are logged elsewhere
	}
}

func (r *registrar) refresh(ctx context.Context) error {
	if r.timer != clientv3.NoLease {
		err := r.s.keepAlive(ctx, r.timer)
		if errors.Is(err, ErrLeaseEnded) {
			r.timer = clientv3.NoLease
		} else if err != nil {
			return err
		}
	}
	registry, err := r.s.ReadRegistry(ctx)
	if err != nil {
		return err
	}
	r.s.registry.Store(registry)
	if _, listed := registry.Self(); listed && registry.Key != nil {
		return nil
	}
	if err := r.write(ctx, registry); err != nil {
		return err
	}
	registry, err = r.s.ReadRegistry(ctx)
	if err == nil {
		r.s.registry.Store(registry)
	}
	return err
}

// write stores the registration, and a signing key if the registry has no usable one.
func (r *registrar) write(ctx context.Context, seen *Registry) (err error) {
	if r.timer == clientv3.NoLease {
		r.timer, err = r.s.startTimer(ctx, registrationTTL)
		if err != nil {
			return err
		}
	}
	t := r.s.begin("")
	put(t, registryArea+r.s.id, r.self, clientv3.WithLease(r.timer))
	if seen.Key == nil {
		seed := make([]byte, ed25519.SeedSize)
		_, _ = rand.Read(seed) // it never fails
		put(t.when(r.s.writtenAt(signingKeyKey, seen.keyRevision)), signingKeyKey, storedSigningKey{seed})
	}
	_, err = t.send(ctx, t.ops...) // no commit, since the mirror has nothing to learn
	return cmp.Or(t.err, err)
}

// Registry returns the running coordinators as they were about a second ago, or
// before etcd went out of reach. It does not wait. The caller must not change it.
func (s *Store) Registry() *Registry { return cmp.Or(s.registry.Load(), &noRegistry) }

var noRegistry Registry

// ReadRegistry returns the coordinators that run now. One that has died stays for up
// to registrationTTL. One that starts while the store is full is missing until there is room.
func (s *Store) ReadRegistry(ctx context.Context) (*Registry, error) {
	if s.onlyWriter {
		return s.Registry(), nil
	}
	r := s.newReader()
	leader, err := r.get(ctx, leaderKey)
	if err != nil {
		return nil, err
	}
	registry := new(Registry)
	var registrations []*mvccpb.KeyValue
	for kv, err := range r.keysWithPrefix(ctx, registryArea) {
		switch {
		case err != nil:
			return nil, err
		case s.withoutPrefix(kv.Key) == signingKeyKey:
			registry.Key = decodeSigningKey(kv.Value)
			registry.keyRevision = kv.ModRevision
		case kv.Lease != 0: // any other key would never expire, so no coordinator wrote it
			registrations = append(registrations, kv)
		}
	}
	// A coordinator that was killed and started again is there twice. The newer one counts.
	slices.SortFunc(registrations, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(b.CreateRevision, a.CreateRevision) })
	for _, kv := range registrations {
		var c Registration
		if json.Unmarshal(kv.Value, &c) != nil {
			continue // its coordinator finds itself missing, and writes it again
		}
		c.ID = s.withoutPrefix(kv.Key)[len(registryArea):]
		c.Self = c.ID == s.id
		c.Leader = len(leader.Kvs) > 0 && c.ID == string(leader.Kvs[0].Value)
		if c.Self || !slices.ContainsFunc(registry.Running, c.sameAddresses) {
			registry.Running = append(registry.Running, c)
		}
	}
	slices.SortStableFunc(registry.Running, func(a, b Registration) int {
		return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.Peer, b.Peer))
	})
	return registry, nil
}

func (c Registration) sameAddresses(other Registration) bool {
	hasAddress := c.URL != "" || c.Peer != ""
	return hasAddress && c.URL == other.URL && c.Peer == other.Peer
}

// decodeSigningKey returns nil for a damaged key, which a registrar then replaces.
func decodeSigningKey(value []byte) ed25519.PrivateKey {
	var stored storedSigningKey
	if json.Unmarshal(value, &stored) != nil || len(stored.Seed) != ed25519.SeedSize {
		return nil
	}
	return ed25519.NewKeyFromSeed(stored.Seed)
}
