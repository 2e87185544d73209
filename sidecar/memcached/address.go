package memcached

import (
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
)

// Listen listens on a host:port, or on a Unix socket that is given as /path or unix:path.
// It replaces a socket that a killed process has left behind.
func Listen(addr string) (net.Listener, error) {
	network, address := networkOf(addr)
	if network == "unix" && isAbandonedSocket(address) {
		_ = os.Remove(address) // if it fails, so does listening
	}
	return net.Listen(network, address)
}

func isAbandonedSocket(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != os.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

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
