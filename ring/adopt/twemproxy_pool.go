package adopt

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// poolSettings are all that twemproxy accepts. Any other is a typing error, or comes
// from a fork that may place keys differently.
var poolSettings = []string{
	"listen", "hash", "hash_tag", "distribution", "servers", "timeout", "backlog", "client_connections", "preconnect",
	"redis", "redis_auth", "redis_db", "tcpkeepalive", "reuseport",
	"auto_eject_hosts", "server_connections", "server_retry_timeout", "server_failure_limit",
}

// twemproxyPool is one pool of a twemproxy file. It is kept as YAML nodes, since
// twemproxy reads every value as text, and an export keeps order and comments.
type twemproxyPool struct {
	name string
	// document is the whole file.
	document *yaml.Node
	// body is the pool's mapping. Its Content alternates between keys and values.
	body *yaml.Node
}

func findPool(text string, choice poolChoice) (twemproxyPool, error) {
	p := twemproxyPool{document: new(yaml.Node)}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(p.document)
	if errors.Is(err, io.EOF) {
		return p, errors.New("the file has no pool")
	}
	if err != nil {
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
	i, err := choice.indexIn("pool", names)
	if err != nil {
		return p, err
	}
	p.name = names[i]
	p.body = top.Content[2*i+1]
	return p, p.checkShape()
}

func (p twemproxyPool) checkShape() error {
	if p.body.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: pool %.80q must have its settings indented under it", p.body.Line, p.name)
	}
	for pair := range slices.Chunk(p.body.Content, 2) {
		key, value := pair[0], pair[1]
		isListOrEmpty := value.Kind == yaml.SequenceNode || value.Tag == "!!null"
		switch {
		case !slices.Contains(poolSettings, key.Value):
			return fmt.Errorf("line %d: twemproxy has no setting %.40q", key.Line, key.Value)
		case p.get(key.Value) != value: // get finds the first
			return fmt.Errorf("line %d: %s is set twice", key.Line, key.Value)
		case key.Value == "servers" && !isListOrEmpty:
			return fmt.Errorf("line %d: servers must be a list", key.Line)
		case key.Value != "servers" && value.Kind != yaml.ScalarNode:
			return fmt.Errorf(`line %d: %s must be plain or quoted text, such as "{}"`, key.Line, key.Value)
		}
	}
	return nil
}

// get returns a setting's value, or nil.
func (p twemproxyPool) get(key string) *yaml.Node {
	for pair := range slices.Chunk(p.body.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

func (p twemproxyPool) textOr(key, fallback string) string {
	if value := p.get(key); value != nil {
		return value.Value
	}
	return fallback
}

// scalar has no tag, so it is quoted only where YAML's syntax needs that.
func scalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// set replaces a setting, or adds it at the end.
func (p twemproxyPool) set(key string, value *yaml.Node) {
	old := p.get(key)
	if old == nil {
		p.body.Content = append(p.body.Content, scalar(key), value)
		return
	}
	value.LineComment = old.LineComment
	*old = *value
}

func (p twemproxyPool) remove(key string) {
	value := p.get(key)
	if value == nil {
		return
	}
	i := slices.Index(p.body.Content, value)
	p.body.Content = slices.Delete(p.body.Content, i-1, i+1) // the key stands before its value
}

func (p twemproxyPool) protocol() Protocol {
	if p.textOr("redis", "") == "true" {
		return RedisProtocol
	}
	return MemcachedProtocol
}

// encode returns the whole file that the pool is in.
func (p twemproxyPool) encode() (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(p.document), encoder.Close())
	return out.String(), err
}
