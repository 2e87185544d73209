package server

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ringstore"
)

// AdvertiseNothing as Config.Advertise keeps clients from learning of a coordinator.
const AdvertiseNothing = "none"

// checkAdvertise refuses a URL that no client would accept.
func checkAdvertise(config Config) error {
	if config.Advertise == "" || config.Advertise == AdvertiseNothing {
		return nil
	}
	u, err := url.Parse(config.Advertise)
	isBare := err == nil && u.Hostname() != "" && strings.EqualFold(strings.TrimRight(config.Advertise, "/"), u.Scheme+"://"+u.Host)
	if !isBare || (u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("--advertise must be a URL such as https://ringward-1.example.com:7400, with nothing after the port, or %s", AdvertiseNothing)
	}
	hasTLS := config.CertFile != "" || config.BehindTLSProxy
	switch {
	case isWildcard(u.Hostname()):
		return fmt.Errorf("--advertise %s is no address that a client can call: name this machine", u)
	case u.Scheme == "https" && !hasTLS:
		return fmt.Errorf("--advertise %s needs --tls-cert and --tls-key, or --behind-tls-proxy", u)
	case u.Scheme == "http" && hasTLS:
		return fmt.Errorf("--advertise %s must begin with https://, since callers use TLS", u)
	case u.Scheme == "http" && !wire.IsLoopback(u.Hostname()):
		return fmt.Errorf("--advertise %s is plain http off loopback, which clients never learn: serve https, or advertise a loopback address", u)
	}
	return nil
}

func isWildcard(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "" || err == nil && addr.IsUnspecified()
}

// registration returns what the coordinator tells the others of itself.
func (f frontend) registration(config Config, bound net.Addr, peer string) ringstore.Registration {
	self := ringstore.Registration{
		Version:          config.API.Version,
		Peer:             peer,
		Started:          time.Now().UTC().Truncate(time.Second),
		NeedsCredentials: f.keyring.AlwaysAsks(),
	}
	self.URL = f.advertisedURL(config, bound, self.Peer)
	return self
}

// advertisedURL returns where other coordinators' clients may call this one, or nothing.
// Unless it is told, it names only an address that it listens on itself, and that its
// certificate covers. peer is the embedded etcd's peer address, if it has one.
func (f frontend) advertisedURL(config Config, bound net.Addr, peer string) string {
	switch {
	case config.Advertise == AdvertiseNothing:
		return ""
	case config.Advertise != "":
		return strings.ToLower(strings.TrimRight(config.Advertise, "/"))
	case config.BehindTLSProxy:
		return "" // callers are meant to come through the proxy, whose URL only the operator knows
	case f.keyPair == nil:
		return "http://" + bound.String() // on loopback, or it would not have started
	}
	host, _, _ := net.SplitHostPort(config.Listen)
	if isWildcard(host) {
		host, _, _ = net.SplitHostPort(peer)
	}
	if isWildcard(host) || f.keyPair.Current().Leaf.VerifyHostname(host) != nil {
		return ""
	}
	_, port, _ := net.SplitHostPort(bound.String())
	return "https://" + net.JoinHostPort(strings.ToLower(host), port)
}
