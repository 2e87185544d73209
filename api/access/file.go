package access

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/ringward/ringward/internal/durable"
)

// The versions of the credentials file. Format 2 adds ties to node ids, and is
// written only while a credential has one. So a coordinator that could not
// enforce a tie refuses just those files, and names their format as the cause.
const (
	formatUntied = 1
	formatTied   = 2
)

func formatFor(credentials []Credential) int {
	if slices.ContainsFunc(credentials, func(c Credential) bool { return c.Tied() }) {
		return formatTied
	}
	return formatUntied
}

type file struct {
	Format      int          `json:"format"`
	Credentials []Credential `json:"credentials"`
}

// Read returns the credentials in a file.
func Read(path string) ([]Credential, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text)
}

func parse(path string, text []byte) ([]Credential, error) {
	credentials, err := decode(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("%s is not a good credentials file: %w", path, err)
	}
	return credentials, nil
}

func decode(text []byte) ([]Credential, error) {
	// The format is read by itself first, or a newer file would be refused for an unknown field.
	var version struct{ Format int }
	if err := json.Unmarshal(text, &version); err != nil {
		return nil, err
	}
	if version.Format != formatUntied && version.Format != formatTied {
		return nil, fmt.Errorf("it has format %d, and this version of Ringward reads formats %d and %d", version.Format, formatUntied, formatTied)
	}
	var f file
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // "ring" for "rings" must not lift the limit
	if err := decoder.Decode(&f); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	hashes := map[Hash]bool{}
	for i, c := range f.Credentials {
		if err := c.validate(); err != nil {
			return nil, fmt.Errorf("credential %d: %w", i+1, err)
		}
		if names[c.Name] || hashes[c.Hash] {
			return nil, fmt.Errorf("credential %d, %s, has the name or the token of an earlier one", i+1, c.Name)
		}
		names[c.Name] = true
		hashes[c.Hash] = true
	}
	return f.Credentials, nil
}

// Add stores a credential, and creates the file if need be.
func Add(path string, c Credential) error {
	return edit(path, func(all []Credential) ([]Credential, error) {
		if slices.ContainsFunc(all, named(c.Name)) {
			return nil, fmt.Errorf("%s already has a credential named %s: revoke it first, or choose another name", path, c.Name)
		}
		return append(all, c), nil
	})
}

// Revoke removes a credential.
func Revoke(path, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if _, err := os.Stat(path); err != nil {
		return err
	}
	return edit(path, func(all []Credential) ([]Credential, error) {
		if !slices.ContainsFunc(all, named(name)) {
			return nil, fmt.Errorf("%s has no credential named %s", path, name)
		}
		return slices.DeleteFunc(all, named(name)), nil
	})
}

func named(name string) func(Credential) bool {
	return func(c Credential) bool { return c.Name == name }
}

// edit holds a lock, or one of two edits at once could undo the other's revocation.
func edit(path string, change func([]Credential) ([]Credential, error)) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // so that the link stays a link, and both names share one lock
	}
	lock, err := fileutil.LockFile(path+".lock", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("cannot change %s: %w", path, err)
	}
	defer lock.Close()
	all, err := Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	all, err = change(all)
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(file{Format: formatFor(all), Credentials: all}, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(path, append(text, '\n'))
}

// replaceFile writes a file whole or not at all. It keeps the mode and the owner:
// a coordinator that could no longer read the file would miss a revocation.
func replaceFile(path string, text []byte) error {
	next, err := durable.StageBeside(path, 0o600)
	if err != nil {
		return err
	}
	defer next.Discard()
	if _, err := next.Write(text); err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		if err := errors.Join(next.Chown(int(owner.Uid), int(owner.Gid)), next.Chmod(old.Mode().Perm())); err != nil {
			return err
		}
	}
	return next.Commit(path)
}
