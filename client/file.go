package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ringward/ringward/client/internal/disk"
	"github.com/ringward/ringward/ring"
)

// Beside Config.File lie the ring that a restore displaced, and files being written.
const (
	beforeRestore = ".before-restore"
	staging       = ".staging-"
)

// ReadFile reads a ring that a client kept in Config.File. The file is a
// snapshot, with its format version and checksum.
func ReadFile(path string) (*ring.Ring, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var snapshot ring.Delta
	var r *ring.Ring
	if err = json.Unmarshal(data, &snapshot); err == nil {
		r, err = ring.Load(&snapshot)
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not hold a ring (%w): delete it, or name another file", path, err)
	}
	return r, nil
}

// readFile returns the kept ring, or nil if there is none.
func (c *Client) readFile() (*ring.Ring, error) {
	if c.config.File == "" {
		return nil, nil
	}
	info, err := os.Stat(c.config.File)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r, err := ReadFile(c.config.File)
	if err != nil {
		return nil, err
	}
	if err := c.belongs(r); err != nil {
		return nil, fmt.Errorf("%s: %w", c.config.File, err)
	}
	c.status.LastContact = info.ModTime()
	return r, nil
}

// keepFile writes the newest epoch, off the path by which epochs arrive, and
// the last one as the client closes.
func (c *Client) keepFile(written *ring.Ring) {
	c.sweep()
	var saved *ring.Ring
	for closing := false; !closing; {
		closing = c.life.Err() != nil
		c.mu.Lock()
		r, displaced, changed := c.Ring(), c.displaced, c.changed
		c.mu.Unlock()
		if r != written {
			var err error
			if displaced != saved {
				err = c.setAside(displaced)
			}
			if err == nil {
				saved, err = displaced, c.writeFile(c.config.File, r)
			}
			c.note(func(s *Status) { s.FileErr = err })
			written = r
		}
		select {
		case <-changed:
		case <-c.life.Done():
		}
		// A transition's phases can be milliseconds apart, and a node's own disk
		// writes, which they wait for, should not queue behind this one.
		if written != nil {
			select {
			case <-time.After(250 * time.Millisecond):
			case <-c.life.Done():
			}
		}
	}
}

// displaces reports whether next was restored from a backup that is older than
// have, which may then be the only record of where the data is.
func displaces(next, have *ring.Ring) bool {
	return have != nil && have.Held() == 0 && next.Held() != 0 && have.Epoch() > next.Held()
}

// setAside keeps a displaced ring durably. Config.File must not change until it has.
func (c *Client) setAside(r *ring.Ring) error {
	path := c.config.File + beforeRestore
	// A client that crashed just after this starts from a file that may be older.
	if there, err := ReadFile(path); err != nil || there.UID() != r.UID() || there.Epoch() < r.Epoch() {
		if err := c.writeFile(path, r); err != nil {
			return err
		}
	}
	return disk.SyncDirectory(filepath.Dir(path))
}

// writeFile replaces a file in one step. Each write is staged under a name of its
// own, so processes that share Config.File cannot mix their bytes.
func (c *Client) writeFile(path string, r *ring.Ring) error {
	data, err := json.Marshal(r.Snapshot())
	if err != nil {
		return err
	}
	staged, err := os.CreateTemp(filepath.Dir(c.config.File), filepath.Base(c.config.File)+staging)
	if err != nil {
		return err
	}
	_, err = staged.Write(data)
	if err = disk.Replace(path, staged, err); err != nil {
		_ = os.Remove(staged.Name())
	}
	return err
}

// sweep removes what a killed process was writing.
func (c *Client) sweep() {
	dir := filepath.Dir(c.config.File)
	entries, _ := os.ReadDir(dir) // the first write reports a bad directory
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(c.config.File)+staging) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
