// Package memcache is a recipe for a memcached fleet on a timed ring. Selector
// alone makes gomemcache follow the ring; Cache adds what a moving range needs.
// Neither talks to the coordinator on a request's path.
package memcache

import (
	"net"
	"strings"

	gomemcache "github.com/bradfitz/gomemcache/memcache"

	"github.com/ringward/ringward/client"
)

// Selector picks a key's owner, for gomemcache.NewFromSelector. By itself it
// serves whatever that server holds, even from an earlier time as the owner.
type Selector struct{ *client.Client }

// PickServer returns the server to read a key from.
func (s Selector) PickServer(key string) (net.Addr, error) {
	owner, ok := s.Owner(key)
	if !ok {
		return nil, gomemcache.ErrNoServers
	}
	return server(owner.Addr), nil
}

// Each visits every member.
func (s Selector) Each(visit func(net.Addr) error) error {
	for _, n := range s.Ring().Nodes() {
		if err := visit(server(n.Addr)); err != nil {
			return err
		}
	}
	return nil
}

// server is an address, and the selector that always picks it.
type server string

func (s server) String() string { return strings.TrimPrefix(string(s), "unix:") }

func (s server) Network() string {
	if strings.HasPrefix(s.String(), "/") {
		return "unix"
	}
	return "tcp"
}

func (s server) PickServer(string) (net.Addr, error)   { return s, nil }
func (s server) Each(visit func(net.Addr) error) error { return visit(s) }
