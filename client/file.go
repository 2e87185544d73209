package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/google/renameio/v2/maybe"

	"github.com/ringward/ringward/ring"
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
	for closing := false; !closing; {
		closing = c.life.Err() != nil
		c.mu.Lock()
		r, changed := c.Ring(), c.changed
		c.mu.Unlock()
		if r != written {
			data, err := json.Marshal(r.Snapshot())
			if err == nil {
				err = maybe.WriteFile(c.config.File, data, 0o600)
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
