package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ringstore"
)

// followStore adds the stored credentials to the keyring. It runs before the port
// is opened, so the first request already meets them.
func (f frontend) followStore(ctx context.Context, config Config, store *ringstore.Store) error {
	unprotected := checkPeersProtected(config)
	if unprotected != nil && store.Keyring().Required() {
		return unprotected
	}
	f.keyring.Follow(store, unprotected)
	if config.FirstTokenFile != "" {
		if err := storeFirstToken(ctx, config, store, f.keyring); err != nil {
			return fmt.Errorf("--first-token-file: %w", err)
		}
	}
	hasNone := f.keyring.Len() == 0 && !store.Keyring().Begun()
	// A member of a cluster stays, and refuses everyone: the one that has the first
	// credential may need it for a quorum.
	if hasNone && config.Store.Cluster.Peer == "" {
		if err := checkNeedsNoCredentials(config, f.addr); err != nil {
			return err
		}
	}
	if f.keyring.AlwaysAsks() && !store.OnlyWriter() {
		closeOthers(ctx, config.Log, store)
	}
	if f.keyring.Unauthenticated() == nil && f.keyring.Len() == 0 {
		flags := "--first-token-file or --credentials"
		if store.Keyring().Begun() {
			flags = "--credentials"
		}
		config.Log.Warn("this coordinator asks for credentials and has none, so it refuses everyone until one is stored: start one coordinator with " + flags)
	}
	return nil
}

// closeOthers makes the coordinators that share the store ask for credentials, as this one
// does. Any that stayed open would be a way round this one's.
func closeOthers(ctx context.Context, log *slog.Logger, store *ringstore.Store) {
	if store.Keyring().Required() {
		return
	}
	if err := store.RequireCredentials(ctx); err != nil {
		log.Debug("cannot make the other coordinators ask for credentials yet", "error", err)
	}
}

// repeat calls task every reloadEvery until ctx ends.
func repeat(ctx context.Context, task func()) {
	ticker := time.NewTicker(reloadEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			task()
		case <-ctx.Done():
			return
		}
	}
}

// storeFirstToken gives a store that has never had a credential its first operator. The token is
// in the file before it is in force, so a crash cannot leave a store that nobody can enter.
func storeFirstToken(ctx context.Context, config Config, store *ringstore.Store, keyring *access.Keyring) error {
	path := config.FirstTokenFile
	if store.Keyring().Begun() {
		config.Log.Info("the store has had its first credential, so --first-token-file is not used")
		return nil
	}
	created, err := createTokenFile(path)
	if err != nil {
		return err
	}
	token, err := readTokenFile(path)
	if err != nil {
		return err
	}
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := keyring.StoreFirst(ctx, token)
		if err != nil && !errors.Is(err, refusal.Unavailable) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(time.Minute))
	if err != nil {
		return err
	}
	if keyring.Holder(token) != nil {
		config.Log.Info("the first operator's token is in a file", "name", access.FirstName, "file", path)
		return nil
	}
	config.Log.Info("another coordinator has stored the first credential, and has its token")
	if created {
		return os.Remove(path)
	}
	return nil
}

// createTokenFile writes a new token, unless the file exists. Several coordinators may try at once.
func createTokenFile(path string) (created bool, err error) {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	staged, err := durable.StageBeside(path, 0o600)
	if err != nil {
		return false, err
	}
	defer staged.Discard()
	if _, err := staged.WriteString(wire.NewToken() + "\n"); err != nil {
		return false, err
	}
	if err := staged.Sync(); err != nil {
		return false, err
	}
	// Unlike a rename, a link does not replace what another has just written.
	if err := os.Link(staged.Name(), path); errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, durable.SyncDirectory(filepath.Dir(path))
}

var tokenPattern = regexp.MustCompile(`^[A-Za-z0-9._~+/=-]{26,512}$`)

func readTokenFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if !tokenPattern.MatchString(token) {
		return "", fmt.Errorf("%s must hold one random token of 26 to 512 letters, digits or ._~+/=- in UTF-8: delete it to have one made", path)
	}
	return token, nil
}
