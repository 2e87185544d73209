package access

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"sync/atomic"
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

// Keyring holds a file's credentials. It is safe for concurrent use, except
// that only one goroutine may call Reload.
type Keyring struct {
	path    string
	log     *slog.Logger
	text    []byte // the file as it was when it was last good
	holders atomic.Pointer[map[Hash]*Holder]
	stale   atomic.Bool
}

// Open reads a credentials file.
func Open(path string, log *slog.Logger) (*Keyring, error) {
	k := &Keyring{path: path, log: log}
	k.holders.Store(&map[Hash]*Holder{})
	_, err := k.load()
	return k, err
}

// Holder returns the credential that has this bearer token, or nil.
func (k *Keyring) Holder(token string) *Holder { return (*k.holders.Load())[hashOf(token)] }

// Len returns how many credentials are in force.
func (k *Keyring) Len() int { return len(*k.holders.Load()) }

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
	k.replace(credentials)
	return true, nil
}

// replace puts credentials in force. One that has not changed keeps its Holder, so
// its open requests go on. Those of all others end.
func (k *Keyring) replace(credentials []Credential) {
	before := *k.holders.Load()
	after := make(map[Hash]*Holder, len(credentials))
	for _, c := range credentials {
		holder := before[c.Hash]
		if holder == nil || !holder.sameRights(&c) {
			holder = &Holder{Credential: c}
			holder.life, holder.revoke = context.WithCancel(context.Background())
		}
		after[c.Hash] = holder
	}
	k.holders.Store(&after)
	for hash, holder := range before {
		if after[hash] != holder {
			holder.revoke()
		}
	}
}
