package adopt

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ringward/ringward/ring/placement"
)

// nginxServer is one line of an upstream block, such as "server 10.0.0.1:80 weight=2;".
type nginxServer struct {
	addr   string
	weight float64
	down   bool
	// params are the parameters, as written, that have no bearing on which server
	// gets a key. A ring does not store them, so an export takes them from its base config.
	params []string
}

func parseServer(d directive) (s nginxServer, err error) {
	if len(d.args) == 0 {
		return s, errors.New("a server needs an address")
	}
	s = nginxServer{addr: unquote(d.args[0]), weight: 1}
	if err := placement.CheckNginxAddr(s.addr); err != nil {
		return s, err
	}
	for _, word := range d.args[1:] {
		name, value, _ := strings.Cut(unquote(word), "=")
		switch {
		case name == "weight":
			s.weight, err = parseWeight(value)
			if err != nil {
				return s, err
			}
		case unquote(word) == "down":
			s.down = true
		case name == "max_fails" || name == "fail_timeout" || name == "max_conns":
			s.params = append(s.params, word)
		case name == "server": // the next line has run into this one
			return s, fmt.Errorf(`server %q has no ";" after it`, s.addr)
		default:
			return s, fmt.Errorf("server %q has the parameter %.40q, which a ring cannot reproduce", s.addr, unquote(word))
		}
	}
	return s, nil
}

// checkStreamAddr is for an upstream in nginx's stream block. It refuses an address
// without a port: only the http block has a default one.
func checkStreamAddr(addr string) error {
	_, _, err := net.SplitHostPort(addr)
	if err != nil && !strings.HasPrefix(strings.ToLower(addr), "unix:") {
		return fmt.Errorf("address %.80q has no port, and nginx needs one in a stream upstream", addr)
	}
	return nil
}
