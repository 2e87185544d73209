package ringstore

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The keyring's area sorts among those that the mirror watches. A leaf is what follows it.
const (
	keyringArea    = "keyring/"
	begunLeaf      = "begun"
	credentialLeaf = "credential/"
	requiredLeaf   = "required"
)

// Keyring is the stored credentials at one revision. It never changes. The store does not
// look into a credential, and takes every other key of the area for a mark whose value
// does not matter. So no damage to a value can open a coordinator.
type Keyring struct {
	// keys are without the prefix and the area.
	keys map[string]keyringValue
}

type keyringValue struct {
	text     string
	revision int64
}

// Required reports whether every coordinator must ask for credentials, even if none is left.
func (k *Keyring) Required() bool { return len(k.keys) > 0 }

// Begun reports whether a credential has been stored, even if it was revoked since.
func (k *Keyring) Begun() bool {
	_, marked := k.keys[begunLeaf]
	return marked
}

// Credentials returns each one's value by its name.
func (k *Keyring) Credentials() map[string]string {
	credentials := map[string]string{}
	for key, value := range k.keys {
		if name, ok := strings.CutPrefix(key, credentialLeaf); ok {
			credentials[name] = value.text
		}
	}
	return credentials
}

// keyringMirror is the keyring's part of the mirror. It is updated before the mirror's
// revision is, so Sync covers it too.
type keyringMirror struct {
	current atomic.Pointer[Keyring]

	mu       sync.Mutex
	follower func(*Keyring)
}

// Keyring returns the stored credentials as the mirror has them.
func (s *Store) Keyring() *Keyring { return s.keyring.current.Load() }

// SyncKeyring is Sync for the keyring. It does not wait for a ring's large epoch.
func (s *Store) SyncKeyring(ctx context.Context) error { return s.SyncRing(ctx, keyringAsRing) }

// keyringAsRing is no ring's name, so it never has a backlog.
const keyringAsRing = "~keyring"

// FollowKeyring calls follower now and after each change, in order. A write and a Sync
// return only once it has. It must not call the store.
func (s *Store) FollowKeyring(follower func(*Keyring)) {
	s.keyring.mu.Lock()
	defer s.keyring.mu.Unlock()
	s.keyring.follower = follower
	follower(s.Keyring())
}

func (s *Store) publishKeyring(k *Keyring) {
	s.keyring.mu.Lock()
	defer s.keyring.mu.Unlock()
	if s.keyring.follower != nil {
		s.keyring.follower(k)
	}
	s.keyring.current.Store(k)
	if s.embedded != nil {
		if err := s.embedded.copyKeyring(k.saved()); err != nil {
			s.log.Error("cannot keep a copy of the stored credentials for a restore", "error", err)
		}
	}
}

func (r *reader) readKeyring(ctx context.Context) (*Keyring, error) {
	k := &Keyring{keys: map[string]keyringValue{}}
	for kv, err := range r.keysWithPrefix(ctx, keyringArea) {
		if err != nil {
			return nil, err
		}
		k.keys[r.s.withoutPrefix(kv.Key)[len(keyringArea):]] = keyringValue{string(kv.Value), kv.ModRevision}
	}
	return k, nil
}

// applyKeyringEvents takes those of the watch's events that are the keyring's.
func (s *Store) applyKeyringEvents(events []*clientv3.Event) {
	var next *Keyring
	for _, event := range events {
		key, ok := strings.CutPrefix(s.withoutPrefix(event.Kv.Key), keyringArea)
		if !ok {
			continue
		}
		if next == nil {
			next = &Keyring{keys: maps.Clone(s.Keyring().keys)}
		}
		if event.Type == clientv3.EventTypeDelete {
			delete(next.keys, key)
		} else {
			next.keys[key] = keyringValue{string(event.Kv.Value), event.Kv.ModRevision}
		}
	}
	if next != nil {
		s.publishKeyring(next)
	}
}

// markValue is what the keys that are marks hold.
const markValue = "{}"

// unchangedSince requires that keys of the keyring are as they were seen.
func (t *txn) unchangedSince(seen *Keyring, keys ...string) *txn {
	for _, key := range keys {
		t.when(t.s.writtenAt(keyringArea+key, seen.keys[key].revision))
	}
	return t
}

// RequireCredentials makes every coordinator of the store ask for credentials.
func (s *Store) RequireCredentials(ctx context.Context) error {
	t := s.begin(keyringAsRing)
	t.putRaw(keyringArea+requiredLeaf, markValue)
	return t.apply(ctx)
}

// PutCredential stores a credential, and makes every coordinator ask for one. It
// fails with ErrStale if another has been stored since seen.
func (s *Store) PutCredential(ctx context.Context, seen *Keyring, name, value string) error {
	t := s.begin(keyringAsRing).unchangedSince(seen, requiredLeaf, credentialLeaf+name)
	t.putRaw(keyringArea+requiredLeaf, markValue)
	t.putRaw(keyringArea+begunLeaf, markValue)
	t.putRaw(keyringArea+credentialLeaf+name, value)
	return t.apply(ctx)
}

// DeleteCredential works on a full store too. It fails with ErrStale if that credential,
// or one of those that must remain, has changed since seen.
func (s *Store) DeleteCredential(ctx context.Context, seen *Keyring, name string, mustRemain ...string) error {
	t := s.begin(keyringAsRing).unchangedSince(seen, credentialLeaf+name)
	for _, other := range mustRemain {
		t.unchangedSince(seen, credentialLeaf+other)
	}
	key := keyringArea + credentialLeaf + name
	t.deleteRaw(key, keyAfter(key))
	return t.applyDeletes(ctx)
}

// DeleteKeyring deletes every credential, and lets coordinators ask for none. seen must
// be Required. It fails with ErrStale if a credential has been stored since.
func (s *Store) DeleteKeyring(ctx context.Context, seen *Keyring) error {
	t := s.begin(keyringAsRing).unchangedSince(seen, requiredLeaf)
	t.deleteRaw(keyringArea, prefixEnd(keyringArea))
	return t.applyDeletes(ctx)
}
