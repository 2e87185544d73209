// Package backend connects to a server at a member's address. It sends nothing,
// and never goes through a proxy that the environment names.
package backend

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

// Address is where a server listens.
type Address struct {
	// Network is "tcp" or "unix".
	Network string
	// Target is a host with its port, or a socket's path.
	Target string
	TLS    bool
}

// Parse reads host:port, http://host:port, https://host:port, unix:path or /path.
// A port that is left out is HTTP's, or that of HTTPS.
func Parse(addr string) (Address, error) {
	const unix = "unix:"
	if len(addr) > len(unix) && strings.EqualFold(addr[:len(unix)], unix) {
		return Address{Network: "unix", Target: addr[len(unix):]}, nil
	}
	if strings.HasPrefix(addr, "/") {
		return Address{Network: "unix", Target: addr}, nil
	}
	if ip, err := netip.ParseAddr(addr); err == nil {
		return Address{Network: "tcp", Target: netip.AddrPortFrom(ip, 80).String()}, nil
	}

	asURL := addr
	if !strings.Contains(addr, "://") {
		asURL = "http://" + addr
	}
	u, err := url.Parse(asURL)
	if err != nil || !namesOnlyAServer(u) {
		return Address{}, fmt.Errorf("address %.80q is none of host:port, https://host:port and unix:path", addr)
	}
	port := u.Port()
	if port == "" {
		port = defaultPorts[u.Scheme]
	}
	return Address{Network: "tcp", Target: net.JoinHostPort(u.Hostname(), port), TLS: u.Scheme == "https"}, nil
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func namesOnlyAServer(u *url.URL) bool {
	hasMore := u.User != nil || u.RawQuery != "" || u.Fragment != "" || strings.Trim(u.Path, "/") != ""
	return defaultPorts[u.Scheme] != "" && u.Host != "" && !hasMore
}

// Host is the address as an HTTP request's Host header gives it.
func (a Address) Host() string {
	if a.Network == "unix" {
		return "localhost"
	}
	return a.Target
}

// Dial connects, and with TLS verifies the server against the system's authorities.
func (a Address) Dial(ctx context.Context) (net.Conn, error) {
	if a.TLS {
		return new(tls.Dialer).DialContext(ctx, a.Network, a.Target)
	}
	return new(net.Dialer).DialContext(ctx, a.Network, a.Target)
}
