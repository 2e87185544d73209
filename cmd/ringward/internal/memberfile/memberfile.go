// Package memberfile reads and writes the YAML or JSON list of a ring's members,
// and finds the batch that makes a ring equal to one. It never takes a file that
// may have been cut off as a reason to remove or alter a member.
package memberfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 4 << 20

// File is a list of members.
type File struct {
	Members []change.Member
	// closed says that the file shows where it ends, by a bracket or by YAML's
	// end marker. Any other list is still a valid list when it is cut short.
	closed bool
	// midLine says that the last value runs into the end of the file.
	midLine bool
}

var (
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	endMarker   = regexp.MustCompile(`(?m)^\.\.\.([ \t]|$)`)
	startOfJSON = regexp.MustCompile(`^\s*\[\s*\{\s*"`)
	// pasted finds a no-break space, a Markdown fence or a JavaScript comment.
	pasted = regexp.MustCompile("(?m)\u00a0|^[ \t]*(```|//)")
)

// Read reads a file that lists at least one member.
func Read(in io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the file is longer than the limit of %d MiB", MaxSize>>20)
	}
	text := lineEnds.Replace(string(data))
	list, err := parseList(text)
	if err != nil {
		return nil, err
	}
	f := &File{closed: list.Style == yaml.FlowStyle || endMarker.MatchString(text)}
	lines := map[string]int{}
	for _, entry := range list.Content {
		m, err := parseMember(entry)
		if err != nil {
			return nil, err
		}
		if first, twice := lines[m.ID]; twice {
			return nil, fmt.Errorf("line %d: node %q is listed on line %d already", entry.Line, m.ID, first)
		}
		lines[m.ID], f.Members = entry.Line, append(f.Members, m)
		f.midLine = entry.Style != yaml.FlowStyle && !strings.HasSuffix(text, "\n")
	}
	return f, nil
}

// parseList returns the list that a file consists of.
func parseList(text string) (*yaml.Node, error) {
	parse := parseYAML
	if isJSON(text) {
		parse = parseJSON
	}
	list, err := parse(text)
	switch {
	case err != nil:
		return nil, err
	case list.Tag == "!!null", list.Kind == yaml.SequenceNode && len(list.Content) == 0:
		return nil, errNoMembers
	case list.Kind != yaml.SequenceNode:
		return nil, fmt.Errorf("line %d: the file must be a list of members, such as [{id: n1, addr: \"10.0.0.1:7000\"}]", list.Line)
	case len(list.Content) > ring.MaxNodes:
		return nil, fmt.Errorf("the file lists %d members; the limit is %d", len(list.Content), ring.MaxNodes)
	}
	return list, nil
}

var errNoMembers = errors.New("the file lists no members: to empty a ring, name its nodes to 'ringward leave'")

func parseYAML(text string) (*yaml.Node, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&document)
	switch {
	case errors.Is(err, io.EOF):
		return nil, errNoMembers
	case err != nil:
		return nil, syntaxError(text, err)
	case !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF):
		return nil, errors.New("the file goes on after the end of its list: make it one list")
	}
	return document.Content[0], nil
}

// syntaxError adds what the YAML parser's own words do not show.
func syntaxError(text string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	lineAt := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	// In JSON, the YAML parser may stop at a valid escape before it reaches the fault.
	fault, broken := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage)))
	if broken && startOfJSON.MatchString(text) {
		cause = fmt.Sprintf("as JSON, line %d: %s; as YAML, %s", lineAt(int(fault.Offset)-1), fault, cause)
	}
	if at := pasted.FindStringIndex(text); at != nil {
		cause += fmt.Sprintf("; line %d has %+q, which neither format allows there", lineAt(at[0]), strings.Trim(text[at[0]:at[1]], " \t"))
	}
	return fmt.Errorf("not a whole YAML or JSON list in UTF-8: %s", cause)
}

func parseMember(entry *yaml.Node) (m change.Member, err error) {
	if entry.Kind != yaml.MappingNode {
		return m, fmt.Errorf("line %d: a member must have the fields id and addr, such as {id: n1, addr: \"10.0.0.1:7000\"}", entry.Line)
	}
	seen := map[string]bool{}
	for i := 0; i < len(entry.Content); i += 2 {
		key := entry.Content[i]
		name := strings.ToLower(key.Value)
		if seen[name] {
			return m, fmt.Errorf("line %d: %s is given twice: begin each member with a dash", key.Line, name)
		}
		seen[name] = true
		if err := setField(&m, name, entry.Content[i+1]); err != nil {
			return m, fmt.Errorf("line %d: %.40q %w", key.Line, key.Value, err)
		}
	}
	if m.ID == "" || m.Addr == "" {
		return m, fmt.Errorf("line %d: a member needs both id and addr", entry.Line)
	}
	n := m.Onto(ring.Node{ID: m.ID, Weight: 1, State: ring.Active})
	if err := n.Validate(); err != nil {
		return m, fmt.Errorf("line %d: %w", entry.Line, err)
	}
	return m, nil
}

func setField(m *change.Member, name string, value *yaml.Node) error {
	text, err := scalar(value)
	switch name {
	case "id":
		m.ID = text
	case "addr":
		m.Addr = text
	case "zone":
		m.Zone = &text
	case "weight":
		weight, failed := strconv.ParseFloat(text, 64)
		m.Weight = &weight
		if err == nil && failed != nil {
			err = fmt.Errorf("must be a number such as 2 or 0.5, not %.40q", text)
		}
	case "up":
		m.Up = new(bool)
		if err == nil && (text == "" || yaml.Unmarshal([]byte(text), m.Up) != nil) {
			err = fmt.Errorf("must be true or false, not %.40q", text)
		}
	case "tokens":
		m.Tokens, err = parseTokens(value)
	default:
		err = errors.New("is not a field of a member: those are id, addr, zone, weight, tokens and up")
	}
	return err
}

// scalar returns a value as it was written, so that the ids 007 and no stay text.
func scalar(value *yaml.Node) (string, error) {
	if value.Alias != nil {
		value = value.Alias
	}
	switch {
	case value.Kind != yaml.ScalarNode:
		return "", errors.New("must be a single value: put it in quotes if it has brackets")
	case value.Tag == "!!null":
		return "", errors.New("has no value: give one, or leave the field out")
	}
	return value.Value, nil
}

func parseTokens(list *yaml.Node) ([]ring.Token, error) {
	if list.Kind != yaml.SequenceNode {
		return nil, errors.New("must be a list, such as [10, 30]")
	}
	tokens := make([]ring.Token, len(list.Content))
	for i, item := range list.Content {
		if item.Kind != yaml.ScalarNode || tokens[i].UnmarshalText([]byte(item.Value)) != nil {
			return nil, fmt.Errorf("must hold whole numbers below 2^64, not %.40q", item.Value)
		}
	}
	return tokens, nil
}

// Write writes nodes as a closed file. It leaves out up, which is for a health
// checker to set.
func Write(w io.Writer, nodes []ring.Node) error {
	type member struct {
		ID     string       `yaml:"id"`
		Addr   string       `yaml:"addr"`
		Zone   string       `yaml:"zone,omitempty"`
		Weight float64      `yaml:"weight"`
		Tokens []ring.Token `yaml:"tokens,omitempty,flow"`
	}
	members := make([]member, len(nodes))
	for i, n := range nodes {
		members[i] = member{n.ID, n.Addr, n.Zone, n.Weight, n.Tokens}
	}
	text, err := yaml.Marshal(members)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s...\n", text)
	}
	return err
}
