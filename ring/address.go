package ring

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// maxSocketPath is the longest path that fits in Linux's sockaddr_un. Other
// systems allow less.
const maxSocketPath = 107

var (
	urlPattern      = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.:_-]*)://([^/?#]*)`)
	hostNamePattern = regexp.MustCompile(`^(?:[\pL\pN\pM_-]+\.)*[\pL\pN\pM_-]+\.?$`)
	dottedNumbers   = regexp.MustCompile(`^[0-9]*\.[0-9.]*$`)
	portAlone       = regexp.MustCompile(`^[0-9]{1,5}$`)
)

// CheckAddr says why nobody could dial an address. It reads only the text, and
// accepts what some program could dial: a host, with or without a port and a
// path; a URL; or a Unix socket, as /path or unix:path.
//
// It is a check on input. Node.Validate leaves it out, so that a stored ring
// opens whatever its addresses are.
func CheckAddr(addr string) error {
	if err := checkAddr(addr); err != nil {
		return fmt.Errorf("address %.80q cannot be dialled: %w", addr, err)
	}
	return nil
}

func checkAddr(addr string) error {
	if strings.TrimSpace(addr) != addr {
		return errors.New("remove the white space around it")
	}
	if path, ok := socketPath(addr); ok {
		return checkSocketPath(path)
	}
	if url := urlPattern.FindStringSubmatch(addr); url != nil {
		return checkURL(url[1], url[2])
	}
	if !strings.ContainsAny(addr, ":[]") {
		return checkBareName(addr)
	}
	if end := strings.IndexAny(addr, "/?#"); end >= 0 {
		addr = addr[:end]
	}
	return checkHostAndPort(withoutUser(addr))
}

// socketPath returns the path of an address that has the form /path or unix:path.
func socketPath(addr string) (path string, ok bool) {
	const prefix = "unix:"
	if len(addr) >= len(prefix) && strings.EqualFold(addr[:len(prefix)], prefix) {
		return addr[len(prefix):], true
	}
	return addr, strings.HasPrefix(addr, "/")
}

func checkSocketPath(path string) error {
	if path == "" {
		return errors.New("give the socket's path, as in unix:/run/app.sock")
	}
	if len(path) > maxSocketPath {
		return fmt.Errorf("the socket's path is %d bytes long, and the limit is %d", len(path), maxSocketPath)
	}
	return nil
}

// checkURL holds only HTTP to one host. Other schemes may have none, as in
// dns:///cache:7000, or several, as in mongodb://a:27017,b:27017.
func checkURL(scheme, authority string) error {
	hosts := withoutUser(authority)
	if strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https") {
		return checkHostAndPort(hosts)
	}
	if hosts == "" {
		return nil
	}
	for host := range strings.SplitSeq(hosts, ",") {
		if err := checkHostAndPort(host); err != nil {
			return err
		}
	}
	return nil
}

func withoutUser(authority string) string {
	return authority[strings.LastIndexByte(authority, '@')+1:]
}

// checkBareName allows more than a host's name may hold, because a program may
// look such a name up by its own means, as node.Config.PeerAddr does.
func checkBareName(name string) error {
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }
	switch {
	case name == "" || strings.ContainsFunc(name, isSeparator):
		return errors.New("give one host and its port, as in 10.0.0.1:7000")
	case portAlone.MatchString(name):
		return fmt.Errorf("put the host before the port, as in 10.0.0.1:%s", name)
	case dottedNumbers.MatchString(name):
		return checkHost(name)
	}
	return nil
}

func checkHostAndPort(text string) error {
	if isIPv6(text) {
		return nil
	}
	host, port, hasPort := cutPort(text)
	// Go dials an address with no host, such as :7000, on the local machine.
	if host != "" || !hasPort {
		if err := checkHost(host); err != nil {
			return err
		}
	}
	if !hasPort || port == "http" || port == "https" {
		return nil
	}
	return checkPort(port)
}

// cutPort splits text at the last colon that is outside brackets.
func cutPort(text string) (host, port string, found bool) {
	colon := strings.LastIndexByte(text, ':')
	if colon <= strings.LastIndexByte(text, ']') {
		return text, "", false
	}
	return text[:colon], text[colon+1:], true
}

// checkHost says why text is neither a host's name nor an IP address. An IPv6
// address may be in brackets.
func checkHost(host string) error {
	switch {
	case host == "":
		return errors.New("the host is missing")
	case strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]"):
		if !isIPv6(host[1 : len(host)-1]) {
			return fmt.Errorf("%.80q has no IPv6 address in its brackets", host)
		}
	case dottedNumbers.MatchString(host):
		if !isIPv4(host) {
			return fmt.Errorf("%.80q is not an IPv4 address, which has four numbers from 0 to 255", host)
		}
	case !isIPv6(host) && !hostNamePattern.MatchString(host):
		return fmt.Errorf("%.80q is neither a host's name nor an IP address", host)
	}
	return nil
}

// checkPort says why text is not the number of a port.
func checkPort(text string) error {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return fmt.Errorf("port %.40q must be a number from 1 to %d", text, math.MaxUint16)
	}
	return nil
}

func isIPv6(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Is6()
}

// isIPv4 is more lenient than net/netip, since C programs also dial 127.1 and
// 127.000.000.001.
func isIPv4(text string) bool {
	numbers := strings.Split(text, ".")
	for _, number := range numbers {
		if _, err := strconv.ParseUint(number, 10, 8); err != nil {
			return false
		}
	}
	return len(numbers) <= net.IPv4len
}
