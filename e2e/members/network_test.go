//go:build unix

package members

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/internal/addrtest"
)

// network relays all TCP between the members' peer ports, and can cut one member
// off. It then holds back that member's bytes and closes nothing, as a partition does.
type network struct {
	mu      sync.Mutex
	changed *sync.Cond
	// cutOff is a peer address, or empty.
	cutOff string
}

// relayPeers listens at the members' peer addresses, and has them bind others.
func relayPeers(t *testing.T, c *membertest.Cluster) *network {
	n := new(network)
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(n.mend)
	for _, m := range c.Members {
		bound := addrtest.Free(t)
		m.Flags = append(m.Flags, "--peer-listen", bound)
		listener, err := net.Listen("tcp", m.Peer)
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go n.relay(conn, bound)
			}
		}()
	}
	return n
}

func (n *network) cut(peer string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cutOff = peer
	n.changed.Broadcast()
}

func (n *network) mend() { n.cut("") }

// relay tells whose a connection is by its first request, whose headers name both
// ends. Only etcd's forwarded renewals and its version checks do not name their sender.
func (n *network) relay(caller net.Conn, bound string) {
	defer caller.Close()
	first := make([]byte, 4096)
	size, err := caller.Read(first)
	if err != nil {
		return
	}
	first = first[:size]
	headers, _, _ := bytes.Cut(first, []byte("\r\n\r\n"))
	n.awaitPassage(headers)
	called, err := net.Dial("tcp", bound)
	if err != nil {
		return
	}
	defer called.Close()
	if _, err := called.Write(first); err != nil {
		return
	}
	go n.pass(called, caller, headers)
	n.pass(caller, called, headers)
}

func (n *network) pass(to, from net.Conn, headers []byte) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := from.Read(buffer)
		n.awaitPassage(headers)
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

func (n *network) awaitPassage(headers []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cutOff != "" && bytes.Contains(headers, []byte(n.cutOff)) {
		n.changed.Wait()
	}
}
