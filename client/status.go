package client

import (
	"errors"
	"time"
)

// ErrMismatch means that a coordinator no longer has the ring, or offers another
// of the same name, or an older epoch of this one. The client keeps what it has.
var ErrMismatch = errors.New("the coordinator's ring is not the one that this client follows")

// Status says how fresh a client's ring is.
type Status struct {
	Epoch     uint64
	Connected bool
	// Endpoint is the coordinator that the client last heard from.
	Endpoint    string
	LastContact time.Time
	// OutOfContact is the time since LastContact, or zero while connected. For a
	// ring read from Config.File, contact was when the file was written.
	OutOfContact time.Duration
	// Err is why the client is not connected.
	Err error
	// FileErr is why the last ring could not be kept in Config.File.
	FileErr error
}

// Status returns the client's status now.
func (c *Client) Status() Status {
	c.mu.Lock()
	status := c.status
	c.mu.Unlock()
	if r := c.Ring(); r != nil {
		status.Epoch = r.Epoch()
	}
	if !status.Connected {
		status.OutOfContact = time.Since(status.LastContact)
	}
	return status
}

func (c *Client) noteContact(endpoint string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Connected = true
	c.status.Endpoint = endpoint
	c.status.LastContact = time.Now()
	c.status.Err = nil
}

func (c *Client) noteDisconnected(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Connected = false
	c.status.Err = why
}

func (c *Client) noteFileErr(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.FileErr = err
}
