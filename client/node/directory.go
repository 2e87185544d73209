package node

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/internal/durable"
)

// The files in Config.Dir.
const (
	identityName = "ringward-node.json"
	ringName     = "ringward-ring.json"
	lockName     = "ringward.lock"
)

const identityFormat = 1

// identity ties a disk to one node of one ring.
type identity struct {
	Format  int    `json:"format"`
	Ring    string `json:"ring"`
	UID     string `json:"uid"`
	Node    string `json:"node"`
	Storage string `json:"storage_id"`
	// HasFloors says that the directory has a floors file, which must then never be missing.
	HasFloors bool `json:"has_floors,omitempty"`
	handoff.Disk
}

func (id *identity) complete() bool {
	return id.Format == identityFormat && id.UID != "" && id.Storage != ""
}

// directory is a node's Config.Dir, which it has locked.
type directory struct {
	identity
	path string
	lock *flock.Flock
}

func openDirectory(path, ring, node string) (*directory, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	d := &directory{path: path, lock: flock.New(filepath.Join(path, lockName))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("another node is running on %s: stop it, or give each node its own directory", path)
	}
	if err := d.read(ring, node); err != nil {
		return nil, errors.Join(err, d.lock.Unlock())
	}
	return d, nil
}

// read loads the identity, or makes a new one that has no uid until bind.
func (d *directory) read(ring, node string) error {
	file := filepath.Join(d.path, identityName)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		d.identity = identity{Format: identityFormat, Ring: ring, Node: node, Storage: rand.Text()}
		return nil
	}
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, &d.identity)
	switch {
	case d.Format > identityFormat:
		return fmt.Errorf("%s has format %d, and this version of Ringward reads format %d: upgrade it", file, d.Format, identityFormat)
	case err != nil || !d.complete():
		return errors.Join(fmt.Errorf("%s is damaged: put it back, or delete it to have the node rebuilt from its replicas", file), err)
	case d.Ring != ring || d.Node != node:
		return fmt.Errorf("%s holds the data of node %q of ring %q, not of node %q of ring %q: use those names, or another directory", d.path, d.Node, d.Ring, node, ring)
	}
	return nil
}

// CheckDataFile fails if a Config.Dir has a node's identity, and the file with that node's
// data is gone. The node would pass for a full replica. Call it before you open the file.
func CheckDataFile(dir, file string) error {
	if isMissing(file) && !isMissing(filepath.Join(dir, identityName)) {
		return fmt.Errorf("%s is gone: put it back, or delete %s to have the node rebuilt", file, dir)
	}
	return nil
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (d *directory) ringFile() string { return filepath.Join(d.path, ringName) }

// bind ties a new directory to a ring. It must be durable before any lease is asked for.
func (d *directory) bind(uid string) error {
	if d.UID != "" {
		return nil
	}
	d.UID = uid
	return errors.Join(d.record(d.Disk), durable.SyncDirectory(filepath.Dir(filepath.Clean(d.path))))
}

// record durably replaces the identity file with one that has this state.
func (d *directory) record(state handoff.Disk) error {
	next := d.identity
	next.Disk = state
	return d.replace(identityName, next)
}

// replace durably puts JSON in place of a file. Calls for one name must not overlap.
func (d *directory) replace(name string, content any) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	// Every phase of a handoff waits for this. Under the lock one temporary name
	// will do, which saves most of what a general atomic write costs.
	file := filepath.Join(d.path, name)
	staged, err := durable.StageAt(file+".new", 0o600)
	if err != nil {
		return err
	}
	defer staged.Discard()
	if _, err := staged.Write(data); err != nil {
		return err
	}
	return staged.Commit(file)
}
