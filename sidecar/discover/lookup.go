package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/ring"
)

const (
	lookupTimeout    = 15 * time.Second
	tcpTimeout       = time.Second
	maxLookupsAtOnce = 16
)

// Source is a DNS name that lists servers.
type Source struct {
	name string
	// port is zero for SRV records, which have their own.
	port uint16
	// server is the name server to ask, or empty for those of the machine.
	server string
}

// NewSource takes NAME:PORT for A or AAAA records, and a NAME alone for SRV records.
// nameServer is an IP address, with a port unless that is 53. If it is empty, the
// machine's name servers and search domains are used.
func NewSource(name, nameServer string) (*Source, error) {
	host, port, hasPort := strings.Cut(name, ":")
	s := &Source{name: host}
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return nil, fmt.Errorf("%.80q is neither NAME:PORT, for A and AAAA records, nor NAME, for SRV records", name)
		}
		s.port = uint16(number)
	}
	_, notAnIP := netip.ParseAddr(host)
	if notAnIP == nil || host == "" || strings.Contains(host, "/") || ring.CheckAddr(host+":1") != nil {
		return nil, fmt.Errorf("%.80q is not a DNS name", host)
	}
	if nameServer == "" {
		return s, nil
	}
	if ip, err := netip.ParseAddr(nameServer); err == nil {
		nameServer = netip.AddrPortFrom(ip, 53).String()
	}
	if _, err := netip.ParseAddrPort(nameServer); err != nil {
		return nil, fmt.Errorf("the name server %.80q must be an IP address, such as 10.0.0.2 or 127.0.0.1:8600", nameServer)
	}
	s.server = nameServer
	s.name = strings.TrimSuffix(host, ".") + "." // the machine's search domains are not that server's
	return s, nil
}

// String returns the name, with its port if it has one.
func (s *Source) String() string {
	if s.port == 0 {
		return strings.TrimSuffix(s.name, ".")
	}
	return withPort(s.name, s.port)
}

// flags returns the flags of ringward apply that make this same lookup. The name keeps
// its final dot, without which the machine's search domains might be tried first.
func (s *Source) flags() string {
	flags := "--dns " + s.name
	if s.port != 0 {
		flags += fmt.Sprintf(":%d", s.port)
	}
	if s.server != "" {
		flags += " --name-server " + s.server
	}
	return flags
}

func withPort(host string, port uint16) string {
	return net.JoinHostPort(strings.ToLower(strings.TrimSuffix(host, ".")), strconv.Itoa(int(port)))
}

// Lookup returns the servers, sorted by id. An answer without any is an error.
func (s *Source) Lookup(ctx context.Context) ([]Server, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	lookup := s.lookupAddresses
	if s.port == 0 {
		lookup = s.lookupServices
	}
	servers, err := lookup(ctx)
	hasAddress := func(server Server) bool { return len(server.Addrs) > 0 }
	if err == nil && !slices.ContainsFunc(servers, hasAddress) {
		err = fmt.Errorf("%s lists no server that has an address", s)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(servers, func(a, b Server) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(servers, func(a, b Server) bool { return a.ID == b.ID }), nil
}

func (s *Source) lookupAddresses(ctx context.Context) ([]Server, error) {
	addrs, err := s.addressesOf(ctx, s.name, s.port)
	servers := make([]Server, len(addrs))
	for i, addr := range addrs {
		servers[i] = Server{ID: addr, Addrs: []string{addr}}
	}
	return servers, err
}

// lookupServices takes the records of the best priority, since the others are standbys.
// It ignores their weights: Kubernetes changes those with the number of pods.
func (s *Source) lookupServices(ctx context.Context) ([]Server, error) {
	_, records, err := s.resolver().LookupSRV(ctx, "", "", s.name) // sorted by priority
	if isNotFound(err) {
		return nil, fmt.Errorf("%s has no SRV records (for A or AAAA records, give NAME:PORT)", s)
	}
	if err != nil {
		return nil, s.explain(s.name, err)
	}
	records = slices.DeleteFunc(records, func(r *net.SRV) bool { return r.Target == "." || r.Port == 0 })
	if standby := slices.IndexFunc(records, func(r *net.SRV) bool { return r.Priority != records[0].Priority }); standby >= 0 {
		records = records[:standby]
	}

	servers := make([]Server, len(records))
	var lookups errgroup.Group
	lookups.SetLimit(maxLookupsAtOnce)
	for i, r := range records {
		lookups.Go(func() error {
			addrs, err := s.addressesOf(ctx, r.Target, r.Port)
			servers[i] = Server{ID: withPort(r.Target, r.Port), Addrs: addrs, Err: err}
			// A target that has no address is known to be so. After any other failure,
			// it might be a member that the ring has under another id.
			if errors.Is(err, errNoAddress) {
				return nil
			}
			return err
		})
	}
	return servers, lookups.Wait()
}

var errNoAddress = errors.New("has no A or AAAA records")

// addressesOf asks for AAAA records only if there are no A records. Otherwise a
// server with both would be two members.
func (s *Source) addressesOf(ctx context.Context, name string, port uint16) ([]string, error) {
	ips, err := s.resolver().LookupNetIP(ctx, "ip4", name)
	if isNotFound(err) {
		ips, err = s.resolver().LookupNetIP(ctx, "ip6", name)
	}
	if isNotFound(err) {
		return nil, fmt.Errorf("%s %w", strings.TrimSuffix(name, "."), errNoAddress)
	}
	if err != nil {
		return nil, s.explain(name, err)
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	addrs := make([]string, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), port).String()
	}
	return addrs, nil
}

func isNotFound(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}

// explain rewords the resolver's error, which names the machine's name server even
// when another was asked.
func (s *Source) explain(name string, err error) error {
	failure, ok := errors.AsType[*net.DNSError](err)
	if !ok {
		return err
	}
	server := cmp.Or(s.server, failure.Server, "DNS")
	return fmt.Errorf("asking %s for %s: %s", server, strings.TrimSuffix(name, "."), failure.Err)
}

// resolver is strict, so that a failure under one search domain does not lead on to
// the same name under the next.
func (s *Source) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, StrictErrors: true, Dial: s.dial}
}

// dial uses TCP wherever the name server takes it. Over UDP, a server may leave out
// the records that do not fit without saying so.
func (s *Source) dial(ctx context.Context, network, machineServer string) (net.Conn, error) {
	server := cmp.Or(s.server, machineServer)
	dialer := net.Dialer{Timeout: tcpTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", server)
	if err != nil && network == "udp" {
		return dialer.DialContext(ctx, network, server)
	}
	return conn, err
}
