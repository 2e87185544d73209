package adopt

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

var twemproxyHashes = []ring.Hash{
	ring.CRC16, ring.CRC32a, ring.FNV1x32, ring.FNV1ax32, ring.FNV1x64, ring.FNV1ax64, ring.MD5, ring.Murmur, ring.OneAtATime,
}

// poolKeys are all that twemproxy accepts. Another is a slip, or comes from a
// fork that may place keys differently.
var poolKeys = []string{
	"listen", "hash", "hash_tag", "distribution", "servers", "timeout", "backlog", "client_connections", "preconnect",
	"redis", "redis_auth", "redis_db", "tcpkeepalive", "reuseport",
	"auto_eject_hosts", "server_connections", "server_retry_timeout", "server_failure_limit",
}

// pool is one pool of a twemproxy file. It is kept as YAML nodes, since
// twemproxy reads every value as text, and an export keeps order and comments.
type pool struct {
	name           string
	document, body *yaml.Node
}

func findPool(text string, want wanted) (pool, error) {
	p := pool{document: new(yaml.Node)}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(p.document); errors.Is(err, io.EOF) {
		return p, errors.New("the file has no pool")
	} else if err != nil {
		return p, fmt.Errorf("not a twemproxy config: %w", err)
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return p, errors.New("not a twemproxy config: it goes on after its first YAML document")
	}
	top := p.document.Content[0]
	if top.Kind != yaml.MappingNode {
		return p, errors.New("not a twemproxy config: it must map each pool's name to its settings")
	}
	var names []string
	for pair := range slices.Chunk(top.Content, 2) {
		names = append(names, pair[0].Value)
	}
	i, err := want.choose("pool", names)
	if err != nil {
		return p, err
	}
	p.name, p.body = names[i], top.Content[2*i+1]
	return p, p.checkShape()
}

func (p pool) checkShape() error {
	if p.body.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: pool %.80q must have its settings indented under it", p.body.Line, p.name)
	}
	for pair := range slices.Chunk(p.body.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case !slices.Contains(poolKeys, key.Value):
			return fmt.Errorf("line %d: twemproxy has no setting %.40q", key.Line, key.Value)
		case p.get(key.Value) != value:
			return fmt.Errorf("line %d: %s is set twice", key.Line, key.Value)
		case key.Value == "servers" && value.Kind != yaml.SequenceNode && value.Tag != "!!null":
			return fmt.Errorf("line %d: servers must be a list", key.Line)
		case key.Value != "servers" && value.Kind != yaml.ScalarNode:
			return fmt.Errorf(`line %d: %s must be plain or quoted text, such as "{}"`, key.Line, key.Value)
		}
	}
	return nil
}

// get returns a setting's value, or nil.
func (p pool) get(key string) *yaml.Node {
	for pair := range slices.Chunk(p.body.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

func (p pool) text(key, otherwise string) string {
	if value := p.get(key); value != nil {
		return value.Value
	}
	return otherwise
}

func importTwemproxy(src *source, name string) (*Fleet, error) {
	p, err := findPool(src.text, wanted{pool: name})
	if err != nil {
		return nil, err
	}
	if distribution := p.text("distribution", "ketama"); distribution != "ketama" {
		return nil, fmt.Errorf("pool %.80q has distribution %.40q, and only \"ketama\", spelled so, can be reproduced", p.name, distribution)
	}
	hash := ring.Hash(p.text("hash", string(ring.FNV1ax64)))
	if !slices.Contains(twemproxyHashes, hash) {
		return nil, fmt.Errorf("pool %.80q has hash %.40q, and only %v can be reproduced", p.name, hash, twemproxyHashes)
	}
	fleet := newFleet(p.name, ring.Ketama, hash, p.text("hash_tag", ""))
	if servers := p.get("servers"); servers != nil {
		for _, line := range servers.Content {
			if err := fleet.addKetama(line); err != nil {
				return nil, fmt.Errorf("line %d: %w", line.Line, err)
			}
		}
	}
	if p.text("auto_eject_hosts", "") == "true" {
		fleet.note("auto_eject_hosts is on: while twemproxy has ejected a server, its mapping differs from the ring's")
	}
	return fleet, nil
}

// addKetama adds the server of one line.
func (f *Fleet) addKetama(line *yaml.Node) error {
	spec, name, named := strings.Cut(line.Value, " ")
	written, weightText := cutLast(spec, ":")
	if line.Kind != yaml.ScalarNode || written == "" || named && (name == "" || strings.Contains(name, " ")) {
		return fmt.Errorf("server %.80q must be host:port:weight or /path:weight, then one space and a name if it has one", line.Value)
	}
	weight, err := parseWeight(weightText)
	if err != nil {
		return err
	}
	addr, label, err := parseKetamaAddr(written)
	if err != nil {
		return err
	}
	id := written
	if named {
		id, label = name, name
	}
	// A name may look like the address of a server without one.
	if placement.KetamaLabel(id) != label {
		f.note("server %.255q has the id %.255q, since its own would be hashed differently", id, label+placement.KetamaDefaultPort)
		id = label + placement.KetamaDefaultPort
	}
	return f.add(id, addr, weight, true)
}

// parseKetamaAddr takes an address as twemproxy writes it, which is IPv6 without
// brackets. It returns the address to dial, and the label of a server with no name.
func parseKetamaAddr(written string) (addr, label string, err error) {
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
	if label = written; port == 11211 {
		label = host
	}
	return net.JoinHostPort(host, portText), label, err
}
