package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

// DefaultListen is where an exported pool listens when it has no base and no address.
const DefaultListen = "127.0.0.1:22121"

func exportTwemproxy(r *ring.Ring, nodes []ring.Node, opts ExportOptions, base *source) (d draft, err error) {
	settings := r.Settings()
	if !slices.Contains(twemproxyHashes, settings.Hash) {
		return d, fmt.Errorf("twemproxy does not have this ring's hash, %s", settings.Hash)
	}
	if opts.Key != "" {
		return d, errors.New("twemproxy hashes the key of each request: leave out --key")
	}
	if !slices.Contains([]Protocol{"", MemcachedProtocol, RedisProtocol}, opts.Protocol) {
		return d, fmt.Errorf("twemproxy does not speak %.40q: choose memcached or redis", opts.Protocol)
	}
	var p pool
	if base == nil {
		p, err = newPool(cmp.Or(opts.Pool, r.Name()), opts.Protocol)
	} else {
		p, err = basePool(base, wanted{pool: opts.Pool, ring: r.Name()}, opts.Protocol)
	}
	if err != nil {
		return d, err
	}
	before, err := p.encode()
	if err != nil {
		return d, err
	}
	if opts.Listen != "" {
		listen := unbracket(opts.Listen)
		if _, _, err := parseKetamaAddr(listen); err != nil {
			return d, fmt.Errorf("listen: %w", err)
		}
		p.set("listen", scalar(listen))
	}
	p.set("hash", scalar(string(settings.Hash)))
	var tag *yaml.Node
	if settings.HashTag != "" {
		tag = scalar(settings.HashTag)
		tag.Style = yaml.DoubleQuotedStyle
	}
	p.set("hash_tag", tag)
	p.set("distribution", scalar("ketama"))
	servers := &yaml.Node{Kind: yaml.SequenceNode}
	for _, n := range nodes {
		line, err := ketamaLine(n)
		if err != nil {
			return d, fmt.Errorf("node %q: %w", n.ID, err)
		}
		servers.Content = append(servers.Content, scalar(line))
	}
	// The YAML parser hangs a comment that follows the list on its last server.
	if old := p.get("servers"); old != nil && len(old.Content) > 0 {
		servers.Content[len(servers.Content)-1].FootComment = old.Content[len(old.Content)-1].FootComment
	}
	p.set("servers", servers)

	text, err := p.encode()
	return draft{text: text, pool: p.name, part: text, from: base, layoutOnly: text == before}, err
}

// encode returns the whole file that the pool is in.
func (p pool) encode() (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(p.document), encoder.Close())
	return out.String(), err
}

func basePool(base *source, want wanted, protocol Protocol) (pool, error) {
	p, err := findPool(base.text, want)
	if err != nil {
		return p, fileError(base.path, err)
	}
	if protocol != "" && protocol != p.protocol() {
		return p, fileError(base.path, fmt.Errorf("pool %.80q speaks %s, not %s: leave out --protocol, or name another pool", p.name, p.protocol(), protocol))
	}
	return p, nil
}

func (p pool) protocol() Protocol {
	if p.text("redis", "") == "true" {
		return RedisProtocol
	}
	return MemcachedProtocol
}

func newPool(name string, protocol Protocol) (pool, error) {
	if protocol == "" {
		return pool{}, errors.New("a ring does not know what its servers speak, and a wrong guess would fail every request: " +
			"give the config in use with --base FILE, or add --protocol memcached or --protocol redis")
	}
	body := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("listen"), scalar(DefaultListen)}}
	p := pool{name: name, body: body, document: &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(name), body}}}
	if protocol == RedisProtocol {
		p.set("redis", scalar("true"))
	}
	// YAML writes a longer key in a form that twemproxy does not read.
	return p, ring.CheckText("pool name", name, 100)
}

// scalar has no tag, so it is quoted only where YAML's syntax needs that.
func scalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// set replaces or adds a setting, or removes it if the value is nil.
func (p pool) set(key string, value *yaml.Node) {
	switch old := p.get(key); {
	case old == nil && value != nil:
		p.body.Content = append(p.body.Content, scalar(key), value)
	case old != nil && value != nil:
		value.LineComment = old.LineComment
		*old = *value
	case old != nil:
		i := slices.Index(p.body.Content, old)
		p.body.Content = slices.Delete(p.body.Content, i-1, i+1)
	}
}

// ketamaLine names a server unless its address gives the right label anyway.
func ketamaLine(n ring.Node) (string, error) {
	written := unbracket(n.Addr)
	_, unnamed, err := parseKetamaAddr(written)
	if err != nil {
		return "", err
	}
	line, label := fmt.Sprintf("%s:%.0f", written, n.Weight), placement.KetamaLabel(n.ID)
	if label == unnamed && n.ID == written {
		return line, nil
	}
	if err := placement.CheckTwemproxyID(n.ID); err != nil {
		return "", err
	}
	return line + " " + label, nil
}

func unbracket(addr string) string {
	if host, port, err := net.SplitHostPort(addr); err == nil {
		return host + ":" + port
	}
	return addr
}
