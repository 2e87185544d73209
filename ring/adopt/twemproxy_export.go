package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/ring"
)

// DefaultListen is where an exported pool listens when it has no base and no address.
const DefaultListen = "127.0.0.1:22121"

func draftTwemproxy(r *ring.Ring, nodes []ring.Node, opts ExportOptions, base *source) (draft, error) {
	if err := checkTwemproxyExport(r.Settings(), opts); err != nil {
		return draft{}, err
	}
	var p twemproxyPool
	var err error
	if base == nil {
		p, err = newPool(cmp.Or(opts.Pool, r.Name()), opts.Protocol)
	} else {
		p, err = basePool(base, poolChoice{pool: opts.Pool, ring: r.Name()}, opts.Protocol)
	}
	if err != nil {
		return draft{}, err
	}
	// Encoding evens out the spacing, so before and after differ only if a setting does.
	before, err := p.encode()
	if err != nil {
		return draft{}, err
	}
	if opts.Listen != "" {
		listen := withoutBrackets(opts.Listen)
		if _, _, err := parseTwemproxyAddr(listen); err != nil {
			return draft{}, fmt.Errorf("listen: %w", err)
		}
		p.set("listen", scalar(listen))
	}
	p.setHashing(r.Settings())
	if err := p.setServers(nodes); err != nil {
		return draft{}, err
	}
	after, err := p.encode()
	return draft{text: after, pool: p.name, mappingText: after, from: base, layoutOnly: after == before}, err
}

func checkTwemproxyExport(settings ring.Settings, opts ExportOptions) error {
	switch {
	case !slices.Contains(twemproxyHashes, settings.Hash):
		return fmt.Errorf("twemproxy does not have this ring's hash, %s", settings.Hash)
	case opts.Key != "":
		return errors.New("twemproxy hashes the key of each request: leave out --key")
	case !slices.Contains([]Protocol{"", MemcachedProtocol, RedisProtocol}, opts.Protocol):
		return fmt.Errorf("twemproxy does not speak %.40q: choose memcached or redis", opts.Protocol)
	}
	return nil
}

func (p twemproxyPool) setHashing(settings ring.Settings) {
	p.set("hash", scalar(string(settings.Hash)))
	if settings.HashTag == "" {
		p.remove("hash_tag")
	} else {
		tag := scalar(settings.HashTag)
		tag.Style = yaml.DoubleQuotedStyle
		p.set("hash_tag", tag)
	}
	p.set("distribution", scalar("ketama"))
}

// setServers needs at least one node.
func (p twemproxyPool) setServers(nodes []ring.Node) error {
	servers := &yaml.Node{Kind: yaml.SequenceNode}
	for _, n := range nodes {
		line, err := twemproxyServerLine(n)
		if err != nil {
			return fmt.Errorf("node %q: %w", n.ID, err)
		}
		servers.Content = append(servers.Content, scalar(line))
	}
	// The YAML parser hangs a comment that follows the list on its last server.
	if old := p.get("servers"); old != nil && len(old.Content) > 0 {
		servers.Content[len(servers.Content)-1].FootComment = old.Content[len(old.Content)-1].FootComment
	}
	p.set("servers", servers)
	return nil
}

func basePool(base *source, choice poolChoice, protocol Protocol) (twemproxyPool, error) {
	p, err := findPool(base.text, choice)
	if err != nil {
		return p, fileError(base.path, err)
	}
	if protocol != "" && protocol != p.protocol() {
		return p, fileError(base.path, fmt.Errorf("pool %.80q speaks %s, not %s: leave out --protocol, or name another pool", p.name, p.protocol(), protocol))
	}
	return p, nil
}

func newPool(name string, protocol Protocol) (twemproxyPool, error) {
	if protocol == "" {
		return twemproxyPool{}, errors.New("a ring does not know what its servers speak, and a wrong guess would fail every request: " +
			"give the config in use with --base FILE, or add --protocol memcached or --protocol redis")
	}
	body := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("listen"), scalar(DefaultListen)}}
	document := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(name), body}}
	p := twemproxyPool{name: name, document: document, body: body}
	if protocol == RedisProtocol {
		p.set("redis", scalar("true"))
	}
	// YAML writes a longer key in a form that twemproxy does not read.
	return p, ring.CheckText("pool name", name, 100)
}
