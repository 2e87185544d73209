package access

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ringstore"
)

// The limits on stored credentials. Every coordinator decodes them all at each change.
const (
	MaxStored      = 1000
	maxStoredBytes = 8 << 10
)

// FirstName is the name of the credential that StoreFirst makes.
const FirstName = "admin"

// change calls attempt with the newest keyring until its write meets no other. attempt's
// context outlasts by's revocation, since the write may be what revokes it.
func (k *Keyring) change(ctx context.Context, by *Holder, attempt func(context.Context, *ringstore.Keyring) error) error {
	if !by.ManagesCredentials() {
		return refusal.Forbidden.Errorf("credential %s is limited to some rings, and credentials hold for all: use an operator's that is not", by.Name)
	}
	for {
		if err := k.store.SyncKeyring(ctx); err != nil {
			return err
		}
		seen := k.store.Keyring()
		if by.life.Err() != nil {
			return refusal.Forbidden.Errorf("the credentials have just changed, and %s may no longer do this", by.Name)
		}
		if err := attempt(context.WithoutCancel(ctx), seen); !errors.Is(err, ringstore.ErrStale) {
			return err
		}
		if err := ctx.Err(); err != nil && by.life.Err() == nil {
			return refusal.Unavailable.Wrap(err)
		}
	}
}

// List returns the credentials in the store, and those in this coordinator's file.
func (k *Keyring) List(ctx context.Context, by *Holder) (stored []Stored, inFile []Credential, err error) {
	err = k.change(ctx, by, func(_ context.Context, seen *ringstore.Keyring) error {
		stored = decodeStored(seen)
		return nil
	})
	return stored, k.inFile(), err
}

// Store puts a credential from New or WithHash in the store. If just that one is there already, it returns it with created false.
func (k *Keyring) Store(ctx context.Context, by *Holder, c Credential) (stored Stored, created bool, err error) {
	err = k.change(ctx, by, func(ctx context.Context, seen *ringstore.Keyring) error {
		all := decodeStored(seen)
		if i := slices.IndexFunc(all, func(s Stored) bool { return s.Hash == c.Hash && s.sameRights(&c) }); i >= 0 {
			stored, created = all[i], false
			return nil
		}
		if err := k.checkNew(c, all); err != nil {
			return err
		}
		stored, created = Stored{Format: storedFormat, Credential: c, CreatedBy: by.Name}, true
		return k.put(ctx, seen, stored)
	})
	return stored, created, err
}

func (k *Keyring) checkNew(c Credential, stored []Stored) error {
	if k.Unauthenticated() != nil && !c.ManagesCredentials() {
		return refusal.Conflict.Errorf("once a credential is stored, every caller needs one, and %s could not make more: store an operator without rings first", c.Name)
	}
	if len(stored) >= MaxStored {
		return refusal.Conflict.Errorf("the store has %d credentials, which is its limit: revoke some, or let nodes share one", MaxStored)
	}
	for _, other := range stored {
		switch {
		case other.Name == c.Name:
			return refusal.Conflict.Errorf("the store already has a credential named %s: revoke it first, or choose another name", c.Name)
		case other.Hash == c.Hash:
			return refusal.Conflict.Errorf("the stored credential %s has the same token: make a new one", other.Name)
		}
	}
	for _, other := range k.inFile() {
		isCopy := other.Hash == c.Hash && other.sameRights(&c)
		if !isCopy && (other.Name == c.Name || other.Hash == c.Hash) {
			return refusal.Conflict.Errorf("credential %s in this coordinator's file has the same name or token: choose another", other.Name)
		}
	}
	return nil
}

func (k *Keyring) put(ctx context.Context, seen *ringstore.Keyring, c Stored) error {
	if k.whyNotStore != nil {
		return refusal.Conflict.Wrap(k.whyNotStore)
	}
	value, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if len(value) > maxStoredBytes {
		return refusal.Invalid.Errorf("a stored credential may take %d KiB: name fewer rings or nodes", maxStoredBytes>>10)
	}
	err = k.store.PutCredential(ctx, seen, c.Name, string(value))
	k.audit("credential stored", c.Credential, c.CreatedBy, err)
	return err
}

// audit logs a write that took effect, or may have.
func (k *Keyring) audit(what string, c Credential, by string, err error) {
	attrs := []any{"name", c.Name, "role", c.Role, "rings", c.Rings, "nodes", c.Nodes, "by", by}
	switch {
	case err == nil:
		k.log.Info(what, attrs...)
	case errors.Is(err, refusal.Unavailable):
		k.log.Warn(what+", perhaps", append(attrs, "error", err)...)
	}
}

// StoreFirst stores an operator with a token, unless a credential has ever been stored.
// So a token that was revoked does not come back when a coordinator starts with it again.
func (k *Keyring) StoreFirst(ctx context.Context, token string) error {
	c, err := WithHash(FirstName, Operator, hashOf(token), nil, nil)
	if err != nil {
		return err
	}
	by := newHolder(Credential{Name: "--first-token-file", Role: Operator})
	defer by.revoke()
	return k.change(ctx, by, func(ctx context.Context, seen *ringstore.Keyring) error {
		if seen.Begun() {
			return nil
		}
		if err := k.checkNew(c, decodeStored(seen)); err != nil {
			return err
		}
		return k.put(ctx, seen, Stored{Format: storedFormat, Credential: c, CreatedBy: by.Name})
	})
}

// RevokeStored removes a credential from the store. Without force it keeps the last one that
// can make others. It reports whether this coordinator's file has the same token.
func (k *Keyring) RevokeStored(ctx context.Context, by *Holder, name string, force bool) (stillInFile bool, err error) {
	err = k.change(ctx, by, func(ctx context.Context, seen *ringstore.Keyring) error {
		all := decodeStored(seen)
		i := slices.IndexFunc(all, func(s Stored) bool { return s.Name == name })
		if i < 0 {
			return k.whyNotStored(name)
		}
		revoked := all[i].Credential
		var mustRemain []string
		if revoked.ManagesCredentials() && !force {
			other := slices.IndexFunc(all, func(s Stored) bool { return s.Name != name && s.ManagesCredentials() })
			if other < 0 {
				return refusal.Conflict.Errorf("%s is the last stored operator of all rings: store another first, or use force, after which only a credentials file can manage credentials", name)
			}
			mustRemain = []string{all[other].Name} // or two operators could revoke each other at once
		}
		stillInFile = slices.ContainsFunc(k.inFile(), func(c Credential) bool { return c.Hash == revoked.Hash })
		err := k.store.DeleteCredential(ctx, seen, name, mustRemain...)
		k.audit("credential revoked", revoked, by.Name, err)
		return err
	})
	return stillInFile, err
}

func (k *Keyring) whyNotStored(name string) error {
	if err := CheckName(name); err != nil {
		return refusal.Invalid.Wrap(err) // it may be a token, so it is not repeated
	}
	if slices.ContainsFunc(k.inFile(), named(name)) {
		return refusal.Conflict.Errorf("%s is in this coordinator's file, and not in the store: run 'ringward credential revoke %s --credentials FILE' on its machine", name, name)
	}
	return refusal.NotFound.Errorf("the store has no credential named %s", name)
}

// Disable deletes all stored credentials, and lets the coordinators ask for none. It is
// refused unless all that run would then be open.
func (k *Keyring) Disable(ctx context.Context, by *Holder) error {
	return k.change(ctx, by, func(ctx context.Context, seen *ringstore.Keyring) error {
		registry, err := k.store.ReadRegistry(ctx)
		if err != nil {
			return err
		}
		if k.always || slices.ContainsFunc(registry.Running, func(c ringstore.Registration) bool { return c.NeedsCredentials }) {
			return refusal.Conflict.Errorf("a coordinator has a credentials file, or can be reached from other machines: first start every one on loopback, without --credentials and --behind-tls-proxy")
		}
		if !seen.Required() {
			return nil
		}
		err = k.store.DeleteKeyring(ctx, seen)
		if err == nil {
			k.log.Warn("stored credentials deleted, so every caller is an operator", "by", by.Name)
		}
		return err
	})
}
