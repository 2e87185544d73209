package placement

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"unicode"

	"github.com/ringward/ringward/ring"
)

// The checks in this file are for the ids and addresses that a request brings to
// a ring. They are no part of Check, which every change must pass: a ring that
// was stored with a bad address could then never be changed, or mended.
// None of them looks a name up or dials anything.

var (
	// Both patterns allow only what is one plain word in the program's config.
	nginxAddrPattern     = regexp.MustCompile(`^(?:(?i:unix):[\pL\pN_./@+~=,:%-]+|(?:[\w.-]+|\[[[:xdigit:]:.]+\])(?::\d+)?)$`)
	twemproxyAddrPattern = regexp.MustCompile(`^(?:/[\pL\pN_./@+~=,%-]+|([\w.:%-]+|\[[\w.:%-]+\]):(\d+))$`)
)

// CheckAddr says why a node of a ring with this placement cannot be given an
// address: nobody could dial it, or the ring's program would refuse it.
func CheckAddr(placement ring.Placement, addr string) error {
	switch placement {
	case ring.Nginx:
		return CheckNginxAddr(addr)
	case ring.Ketama:
		return CheckTwemproxyAddr(addr)
	default:
		return ring.CheckAddr(addr)
	}
}

// CheckID says why the program of a ring with this placement would refuse a
// server with this id.
func CheckID(placement ring.Placement, id string) error {
	if placement == ring.Ketama {
		return CheckTwemproxyID(id)
	}
	return nil
}

// CheckNginxAddr says why an address cannot be that of a server in an upstream
// of nginx's http block.
func CheckNginxAddr(addr string) error {
	if !nginxAddrPattern.MatchString(addr) {
		return fmt.Errorf("address %.80q is not a plain host, host:port, [IPv6]:port or unix:path, as nginx needs", addr)
	}
	return ring.CheckAddr(addr)
}

// CheckTwemproxyAddr says why an address cannot be that of a server in a pool of
// twemproxy. An IPv6 address may be in brackets, which a config must leave out.
func CheckTwemproxyAddr(addr string) error {
	match := twemproxyAddrPattern.FindStringSubmatch(addr)
	if match == nil {
		return fmt.Errorf("address %.80q is not a plain host:port or /path, as twemproxy needs", addr)
	}
	host, port := match[1], match[2]
	// twemproxy takes what follows the last colon for the port, so that it reads
	// ::1 as port 1 of the host ":".
	if strings.Contains(host, ":") && !strings.HasPrefix(host, "[") && ring.CheckAddr(net.JoinHostPort(host, port)) != nil {
		return fmt.Errorf("twemproxy would read address %.80q as port %s of %.80q: give host:port or [IPv6]:port", addr, port, host)
	}
	return ring.CheckAddr(addr)
}

// CheckTwemproxyID says why a node's id cannot name a server of twemproxy.
func CheckTwemproxyID(id string) error {
	if strings.ContainsFunc(id, unicode.IsSpace) {
		return errors.New("twemproxy splits a server's name at a space: the node needs an id that has none")
	}
	// An export is read back, and a name that starts with a slash is then given an
	// id that ends in the default port.
	label := KetamaLabel(id)
	if strings.HasPrefix(label, "/") && len(label+KetamaDefaultPort) > ring.MaxText {
		return fmt.Errorf("an id that starts with a slash may have at most %d bytes on a ketama ring", ring.MaxText-len(":"+KetamaDefaultPort))
	}
	return nil
}
