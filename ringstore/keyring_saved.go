package ringstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/ringward/ringward/internal/durable"
)

// keyringFile is a copy of the keyring in a data directory, which exists only while
// credentials are required. A restore never opens the old etcd, and would otherwise
// not know which credentials have been revoked since the backup.
const keyringFile = "keyring.json"

const savedKeyringFormat = 1

// SavedKeyring is a keyring outside etcd: in a backup, or in keyringFile. A nil one requires no credentials.
type SavedKeyring struct {
	Format int  `json:"format"`
	Begun  bool `json:"begun"`
	// Credentials has each one's value by its name.
	Credentials map[string]string `json:"credentials,omitempty"`
}

func (k *Keyring) saved() *SavedKeyring {
	if !k.Required() {
		return nil
	}
	return &SavedKeyring{Format: savedKeyringFormat, Begun: k.Begun(), Credentials: k.Credentials()}
}

func decodeSavedKeyring(data []byte) (*SavedKeyring, error) {
	var version struct{ Format int }
	if err := json.Unmarshal(data, &version); err != nil {
		return nil, err
	}
	if version.Format != savedKeyringFormat {
		return nil, fmt.Errorf("the credentials have format %d, and this version of Ringward reads format %d", version.Format, savedKeyringFormat)
	}
	saved := new(SavedKeyring)
	return saved, json.Unmarshal(data, saved)
}

// DataDirRequiresCredentials reports, without opening it, whether a data directory's
// store required credentials when it was last used.
func DataDirRequiresCredentials(dir string) bool {
	return fileutil.Exist(filepath.Join(dir, keyringFile))
}

// copyKeyring brings keyringFile up to date. If it cannot, it empties the file, which takes
// no room on the disk. A restore then knows that it does not know the credentials.
func (e *embedded) copyKeyring(saved *SavedKeyring) error {
	path := e.path(keyringFile)
	old, readErr := os.ReadFile(path)
	if saved == nil {
		if errors.Is(readErr, fs.ErrNotExist) {
			return nil
		}
		return errors.Join(os.Remove(path), durable.SyncDirectory(e.dir))
	}
	data, err := json.Marshal(saved)
	if err != nil || bytes.Equal(data, old) {
		return err
	}
	if err := replaceFile(path, data); err != nil {
		return errors.Join(err, os.WriteFile(path, nil, 0o600))
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	staged, err := durable.StageAt(path+".new", 0o600)
	if err != nil {
		return err
	}
	defer staged.Discard()
	if _, err := staged.Write(data); err != nil {
		return err
	}
	return staged.Commit(path)
}

// readKeyringCopy returns nil if no credentials were required.
func (e *embedded) readKeyringCopy() (*SavedKeyring, error) {
	data, err := os.ReadFile(e.path(keyringFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	saved, err := decodeSavedKeyring(data)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", e.path(keyringFile), err)
	}
	return saved, nil
}

// KeyringChoice says which stored credentials a restored store has.
type KeyringChoice string

// The choices.
const (
	// KeepKeyring keeps the target's own, in which every revocation since the backup has been made.
	KeepKeyring    KeyringChoice = ""
	RestoreKeyring KeyringChoice = "restore"
	// DropKeyring leaves none, and yet requires them.
	DropKeyring KeyringChoice = "drop"
)

// ChooseKeyring settles and returns what keyring Restore leaves. It never brings
// back a backup's credentials unasked, and never opens a store that was closed.
func (t *Target) ChooseKeyring(ctx context.Context, b *Backup, choice KeyringChoice) (*SavedKeyring, error) {
	switch {
	case choice == DropKeyring:
		t.keyring = &SavedKeyring{Format: savedKeyringFormat}
		return t.keyring, nil
	case choice == RestoreKeyring && b.Keyring == nil:
		return nil, errors.New("the backup holds no credentials: leave --stored-credentials out")
	case choice == RestoreKeyring:
		t.keyring = b.Keyring
		return t.keyring, nil
	}
	const drop = "--stored-credentials drop to begin with none, and start a coordinator with --first-token-file"
	own, err := t.ownKeyring(ctx)
	hasOwn := own != nil && own.Begun
	switch {
	case isEtcdFailure(err):
		return nil, err
	case !hasOwn && b.Keyring != nil:
		names := slices.Sorted(maps.Keys(b.Keyring.Credentials))
		return nil, errors.Join(err, fmt.Errorf("the backup has the stored credentials %q, and nothing here says which have been revoked since: give --stored-credentials restore to put them all back, or %s", names, drop))
	case err != nil:
		return nil, fmt.Errorf("%w: give %s", err, drop)
	}
	if t.s.embedded != nil { // an external etcd keeps the keys themselves
		t.keyring = own
	}
	return own, nil
}

func (t *Target) ownKeyring(ctx context.Context) (*SavedKeyring, error) {
	if t.s.embedded != nil {
		return t.s.embedded.readKeyringCopy()
	}
	keyring, err := t.s.newReader().readKeyring(ctx)
	if err != nil {
		return nil, err
	}
	return keyring.saved(), nil
}
