package memcached

import (
	"net"
	"strings"
)

func (p *Proxy) dial(addr string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: p.config.Timeout}
	network, address := networkOf(addr)
	return dialer.DialContext(p.life, network, address)
}

// networkOf assumes no port, where HTTP's would be wrong.
func networkOf(addr string) (network, address string) {
	path, hasPrefix := strings.CutPrefix(addr, "unix:")
	if hasPrefix || strings.HasPrefix(addr, "/") {
		return "unix", path
	}
	return "tcp", addr
}
