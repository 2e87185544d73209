package adopt

import (
	"fmt"
	"net"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

// twemproxy computes a server's points from its label. That is the server's name
// if it has one, and else its address, without the port if that is memcachedPort.
// A ring computes the label from a node's id, so an import must choose ids that
// give the same labels, and an export must write names that do.

const memcachedPort = 11211

// addTwemproxyServer adds the server of one line.
func (f *Fleet) addTwemproxyServer(line *yaml.Node) error {
	spec, name, hasName := strings.Cut(line.Value, " ")
	written, weightText := cutLast(spec, ":")
	hasAddr := line.Kind == yaml.ScalarNode && written != ""
	nameIsOneWord := name != "" && !strings.Contains(name, " ")
	if !hasAddr || (hasName && !nameIsOneWord) {
		return fmt.Errorf("server %.80q must be host:port:weight or /path:weight, then one space and a name if it has one", line.Value)
	}
	weight, err := parseWeight(weightText)
	if err != nil {
		return err
	}
	addr, label, err := parseTwemproxyAddr(written)
	if err != nil {
		return err
	}
	id := written
	if hasName {
		id = name
		label = name
	}
	// twemproxy hashes the name "a:11211" as it is, but a ring would cut the port
	// from that id. The id "a:11211:11211" gives the right label.
	if placement.KetamaLabel(id) != label {
		f.notef("server %.255q has the id %.255q, since its own would be hashed differently", id, label+placement.KetamaDefaultPort)
		id = label + placement.KetamaDefaultPort
	}
	return f.add(ring.Node{ID: id, Addr: addr, Weight: weight, Up: true})
}

// parseTwemproxyAddr takes an address as twemproxy writes it, which is IPv6 without
// brackets. It returns the address to dial, and the label of a server with no name.
func parseTwemproxyAddr(written string) (addr, label string, err error) {
	if err := placement.CheckTwemproxyAddr(written); err != nil {
		return "", "", fmt.Errorf("%w (a server has a weight after the port)", err)
	}
	if strings.HasPrefix(written, "[") {
		return "", "", fmt.Errorf("address %.80q has brackets, and twemproxy takes IPv6 without them", written)
	}
	if written[0] == '/' {
		return written, written + ":", nil
	}
	host, portText := cutLast(written, ":")
	port, err := parsePort(portText)
	label = written
	if port == memcachedPort {
		label = host
	}
	return net.JoinHostPort(host, portText), label, err
}

// twemproxyServerLine gives a server a name, unless its address is its id and gives the right label.
func twemproxyServerLine(n ring.Node) (string, error) {
	written := withoutBrackets(n.Addr)
	_, labelWithoutName, err := parseTwemproxyAddr(written)
	if err != nil {
		return "", err
	}
	line := fmt.Sprintf("%s:%.0f", written, n.Weight)
	label := placement.KetamaLabel(n.ID)
	if label == labelWithoutName && n.ID == written {
		return line, nil
	}
	if err := placement.CheckTwemproxyID(n.ID); err != nil {
		return "", err
	}
	return line + " " + label, nil
}

// withoutBrackets turns "[::1]:2" into "::1:2", as twemproxy writes it.
func withoutBrackets(addr string) string {
	if host, port, err := net.SplitHostPort(addr); err == nil {
		return host + ":" + port
	}
	return addr
}
