package ringstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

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

// keyringCopy is what keyringFile holds.
type keyringCopy struct {
	SavedKeyring
	// Changed is when the directory learned of these credentials. A member that was
	// down or cut off has missed all since.
	Changed time.Time `json:"changed"`
}

func (s *SavedKeyring) equal(other *SavedKeyring) bool {
	return s.Begun == other.Begun && maps.Equal(s.Credentials, other.Credentials)
}

// Names returns the credentials' names, sorted.
func (s *SavedKeyring) Names() []string { return slices.Sorted(maps.Keys(s.Credentials)) }

func (k *Keyring) saved() *SavedKeyring {
	if !k.Required() {
		return nil
	}
	return &SavedKeyring{Format: savedKeyringFormat, Begun: k.Begun(), Credentials: k.Credentials()}
}

func decodeKeyring[T SavedKeyring | keyringCopy](data []byte, into *T) error {
	var version struct{ Format int }
	if err := json.Unmarshal(data, &version); err != nil {
		return err
	}
	if version.Format != savedKeyringFormat {
		return fmt.Errorf("the credentials have format %d, and this version of Ringward reads format %d", version.Format, savedKeyringFormat)
	}
	return json.Unmarshal(data, into)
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
	old, readErr := e.readKeyringCopy()
	switch {
	case saved == nil && old == nil && readErr == nil:
		return nil
	case saved == nil:
		return errors.Join(os.Remove(path), durable.SyncDirectory(e.dir))
	case old != nil && old.equal(saved):
		return nil
	}
	data, err := json.Marshal(keyringCopy{SavedKeyring: *saved, Changed: time.Now().UTC()})
	if err != nil {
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
func (e *embedded) readKeyringCopy() (*keyringCopy, error) {
	data, err := os.ReadFile(e.path(keyringFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	kept := new(keyringCopy)
	if err := decodeKeyring(data, kept); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", e.path(keyringFile), err)
	}
	return kept, nil
}

// KeyringChoice says which stored credentials a restored store has.
type KeyringChoice string

// The choices.
const (
	// KeepCurrentKeyring keeps the target's own, in which every revocation since the backup
	// has been made. It is refused if the backup may know of later ones.
	KeepCurrentKeyring KeyringChoice = ""
	// KeepKeyring keeps the target's own even then.
	KeepKeyring    KeyringChoice = "keep"
	RestoreKeyring KeyringChoice = "restore"
	// DropKeyring leaves none, and yet requires them.
	DropKeyring KeyringChoice = "drop"
)

// ChooseKeyring settles and returns what keyring Restore leaves. It never brings
// back a revoked credential unasked, and never opens a store that was closed.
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
	const drop = "--stored-credentials drop to begin with none, and start a coordinator with a new --first-token-file"
	own, err := t.ownKeyring(ctx)
	hasOwn := own != nil && own.Begun
	switch {
	case isEtcdFailure(err):
		return nil, err
	case !hasOwn && b.Keyring != nil:
		return nil, errors.Join(err, fmt.Errorf("the backup has the stored credentials %q, and nothing here says which have been revoked since: give --stored-credentials restore to put them all back, or %s", b.Keyring.Names(), drop))
	case err != nil:
		return nil, fmt.Errorf("%w: give %s", err, drop)
	case own == nil:
		return nil, nil
	case t.s.embedded == nil: // an external etcd keeps the keys themselves, and has missed nothing
		return &own.SavedKeyring, nil
	case choice == KeepCurrentKeyring && own.isOutdatedBy(b):
		return nil, fmt.Errorf("the data directory has the stored credentials %q from %s, and the backup is newer and has others, %q: give --stored-credentials restore to take the backup's, or --stored-credentials keep if it is of another store",
			own.Names(), own.Changed.Format(time.RFC3339), b.Keyring.Names())
	}
	t.keyring = &own.SavedKeyring
	return t.keyring, nil
}

// isOutdatedBy reports whether a backup has other credentials, and is the newer of the two.
func (c *keyringCopy) isOutdatedBy(b *Backup) bool {
	return b.Keyring != nil && !c.equal(b.Keyring) && c.Changed.Before(b.Taken)
}

func (t *Target) ownKeyring(ctx context.Context) (*keyringCopy, error) {
	if t.s.embedded != nil {
		return t.s.embedded.readKeyringCopy()
	}
	keyring, err := t.s.newReader().readKeyring(ctx)
	if err != nil || !keyring.Required() {
		return nil, err
	}
	return &keyringCopy{SavedKeyring: *keyring.saved()}, nil
}
