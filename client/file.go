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

	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ring"
)

// stagingInfix follows a file's name in the name under which it is being written.
const stagingInfix = ".staging-"

// writeInterval spaces out the writes of Config.File. A transition's phases can be
// milliseconds apart. They wait for a node's own disk writes, which should not
// queue behind these.
const writeInterval = 250 * time.Millisecond

// ReadFile reads a ring that a client kept in Config.File. The file is a
// snapshot, with its format version and checksum.
func ReadFile(path string) (*ring.Ring, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var snapshot ring.Delta
	var r *ring.Ring
	err = json.Unmarshal(data, &snapshot)
	if err == nil {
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
	if err := c.checkSameRing(r); err != nil {
		return nil, fmt.Errorf("%s: %w", c.config.File, err)
	}
	c.status.LastContact = info.ModTime()
	return r, nil
}

// keepFile writes the newest epoch after each change, and once more as the client
// closes. It has a goroutine of its own, so a slow disk delays no epoch.
func (c *Client) keepFile(written *ring.Ring) {
	c.removeStaged()
	var setAside *ring.Ring
	for {
		closing := c.life.Err() != nil
		c.mu.Lock()
		r := c.Ring()
		displaced := c.displaced
		changed := c.changed
		c.mu.Unlock()
		if r != written {
			var err error
			if displaced != setAside {
				err = KeepDisplaced(c.config.File+BeforeRestoreSuffix, displaced)
			}
			if err == nil {
				setAside = displaced
				err = WriteFile(c.config.File, r)
			}
			c.noteFileErr(err)
			written = r
		}
		if closing {
			return
		}
		select {
		case <-changed:
		case <-c.life.Done():
		}
		if written != nil {
			select {
			case <-time.After(writeInterval):
			case <-c.life.Done():
			}
		}
	}
}

// WriteFile replaces a file with one that ReadFile reads, in one step. Each write is
// staged under a name of its own, so processes that share a file cannot mix their bytes.
func WriteFile(path string, r *ring.Ring) error {
	data, err := json.Marshal(r.Snapshot())
	if err != nil {
		return err
	}
	staged, err := durable.Stage(path+stagingInfix, 0o600)
	if err != nil {
		return err
	}
	defer staged.Discard()
	if _, err := staged.Write(data); err != nil {
		return err
	}
	return staged.Rename(path)
}

// removeStaged removes what a killed process was writing.
func (c *Client) removeStaged() {
	dir := filepath.Dir(c.config.File)
	entries, _ := os.ReadDir(dir) // the first write reports a bad directory
	for _, entry := range entries {
		suffix, isOurs := strings.CutPrefix(entry.Name(), filepath.Base(c.config.File))
		if isOurs && strings.HasPrefix(strings.TrimPrefix(suffix, BeforeRestoreSuffix), stagingInfix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
