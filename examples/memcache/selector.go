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
	return address(owner.Addr), nil
}

// Each visits every member.
func (s Selector) Each(visit func(net.Addr) error) error {
	for _, n := range s.Ring().Nodes() {
		if err := visit(address(n.Addr)); err != nil {
			return err
		}
	}
	return nil
}

// address is a member's address as a net.Addr. It is also the selector that always
// picks that address, with which Cache makes a client of one server.
type address string

func (a address) String() string { return strings.TrimPrefix(string(a), "unix:") }

func (a address) Network() string {
	if strings.HasPrefix(a.String(), "/") {
		return "unix"
	}
	return "tcp"
}

func (a address) PickServer(string) (net.Addr, error)   { return a, nil }
func (a address) Each(visit func(net.Addr) error) error { return visit(a) }
