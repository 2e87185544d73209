package access

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/ringward/ringward/ringstore"
)

// Holder is a credential that is in force. Requests that were made with it can be
// ended when it is revoked: see UntilRevoked.
type Holder struct {
	Credential
	life   context.Context // ends at revoke
	revoke context.CancelFunc
}

// UntilRevoked returns a context that also ends when the credential is revoked or altered.
func (h *Holder) UntilRevoked(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(h.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func newHolder(c Credential) *Holder {
	holder := &Holder{Credential: c}
	holder.life, holder.revoke = context.WithCancel(context.Background())
	return holder
}

// Named returns the same holder under another name.
func (h *Holder) Named(name string) *Holder {
	named := *h
	named.Name = name
	return &named
}

// Keyring holds the credentials that are in force: those of a file, if there is one, and those
// of the store. It is safe for concurrent use, except that only one goroutine may call Reload.
type Keyring struct {
	log     *slog.Logger
	inForce atomic.Pointer[inForce]

	path  string // empty without a file
	text  []byte // the file as it was when it was last good
	stale atomic.Bool

	// These are set before the keyring is shared.
	store       *ringstore.Store
	whyNotStore error
	// always says that credentials are asked for even if the store requires none.
	always bool

	// mu guards what inForce is made from.
	mu            sync.Mutex
	file          []Credential
	stored        []Stored
	storeRequires bool
}

// inForce is replaced and never modified.
type inForce struct {
	holders map[Hash]*Holder
	// unauthenticated stands for every caller while no credential is asked for, and is nil otherwise.
	unauthenticated *Holder
}

// Empty returns a keyring without a file. Unless always is set, it asks for no
// credential until the store requires one.
func Empty(log *slog.Logger, always bool) *Keyring {
	k := &Keyring{log: log, always: always}
	k.inForce.Store(new(inForce))
	k.update(func() {})
	return k
}

// Open reads a credentials file.
func Open(path string, log *slog.Logger) (*Keyring, error) {
	k := Empty(log, true)
	k.path = path
	_, err := k.load()
	return k, err
}

// Follow puts a store's credentials in force, from now on. With whyNot, none may be added to it.
func (k *Keyring) Follow(store *ringstore.Store, whyNot error) {
	k.store = store
	k.whyNotStore = whyNot
	store.FollowKeyring(func(keyring *ringstore.Keyring) {
		stored := decodeStored(keyring)
		for _, s := range stored {
			if s.Problem != nil {
				k.log.Error("a stored credential cannot be read, so it admits nobody: revoke it, and make it again", "name", s.Name, "error", s.Problem)
			}
		}
		k.update(func() { k.stored, k.storeRequires = stored, keyring.Required() })
	})
}

// Holder returns the credential that has this bearer token, or nil.
func (k *Keyring) Holder(token string) *Holder { return k.inForce.Load().holders[hashOf(token)] }

// Find is Holder, but does not miss a credential that another coordinator has just stored.
func (k *Keyring) Find(ctx context.Context, token string) (*Holder, error) {
	if holder := k.Holder(token); holder != nil || k.store == nil {
		return holder, nil
	}
	if err := k.store.SyncKeyring(ctx); err != nil {
		return nil, err
	}
	return k.Holder(token), nil
}

// Unauthenticated returns an operator that stands for every caller while no credential is
// asked for, and otherwise nil. It is revoked as soon as one is.
func (k *Keyring) Unauthenticated() *Holder { return k.inForce.Load().unauthenticated }

// AlwaysAsks reports whether credentials are asked for whatever the store holds.
func (k *Keyring) AlwaysAsks() bool { return k.always }

// Len returns how many credentials are in force.
func (k *Keyring) Len() int { return len(k.inForce.Load().holders) }

func (k *Keyring) inFile() []Credential {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.file
}

// Stale reports whether the last Reload failed.
func (k *Keyring) Stale() bool { return k.stale.Load() }

// Reload reads the file again. If it is missing or damaged, the last good
// credentials stay in force: a slip in an editor must not cost every node its lease.
func (k *Keyring) Reload() {
	changed, err := k.load()
	wasStale := k.stale.Swap(err != nil)
	switch {
	case err != nil && !wasStale:
		k.log.Error("keeping the last good credentials, so revocations are not applied", "error", err)
	case err == nil && (changed || wasStale):
		k.log.Info("credentials reloaded", "count", k.Len())
	}
}

func (k *Keyring) load() (changed bool, err error) {
	text, err := os.ReadFile(k.path)
	if err != nil {
		return false, err
	}
	if k.text != nil && bytes.Equal(text, k.text) {
		return false, nil
	}
	credentials, err := parse(k.path, text)
	if err != nil {
		return false, err
	}
	k.text = text
	k.update(func() { k.file = credentials })
	return true, nil
}

// update makes a change to the credentials, and puts them in force. One that has not
// changed keeps its Holder, so its open requests go on. Those of all others end.
func (k *Keyring) update(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
	before := k.inForce.Load()
	after := &inForce{holders: make(map[Hash]*Holder, len(k.file)+len(k.stored))}
	add := func(c Credential) {
		holder := before.holders[c.Hash]
		if holder == nil || !holder.sameRights(&c) {
			holder = newHolder(c)
		}
		after.holders[c.Hash] = holder
	}
	for _, s := range k.stored {
		if s.Problem == nil {
			add(s.Credential)
		}
	}
	for _, c := range k.file { // so where both have a token, the file says what it may do
		add(c)
	}
	if !k.always && !k.storeRequires {
		after.unauthenticated = cmp.Or(before.unauthenticated, newHolder(Credential{Role: Operator}))
	}
	k.inForce.Store(after)

	for hash, holder := range before.holders {
		if after.holders[hash] != holder {
			holder.revoke()
		}
	}
	if before.unauthenticated != nil && after.unauthenticated == nil {
		before.unauthenticated.revoke()
	}
}
