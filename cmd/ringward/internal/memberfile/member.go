package memberfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func parseMember(entry *yaml.Node) (change.Member, error) {
	var m change.Member
	if entry.Kind != yaml.MappingNode {
		return m, fmt.Errorf("line %d: a member must have the fields id and addr, such as {id: n1, addr: \"10.0.0.1:7000\"}", entry.Line)
	}
	seen := map[string]bool{}
	// The content of a mapping is its keys and values in turn.
	for i := 0; i < len(entry.Content); i += 2 {
		key := entry.Content[i]
		value := entry.Content[i+1]
		name := strings.ToLower(key.Value)
		if seen[name] {
			return m, fmt.Errorf("line %d: %s is given twice: begin each member with a dash", key.Line, name)
		}
		seen[name] = true
		if err := setField(&m, name, value); err != nil {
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

// setField returns an error whose text follows the name of the field.
func setField(m *change.Member, name string, value *yaml.Node) error {
	var err error
	switch name {
	case "id":
		m.ID, err = parseText(value)
	case "addr":
		m.Addr, err = parseText(value)
	case "zone":
		m.Zone = new(string)
		*m.Zone, err = parseText(value)
	case "weight":
		m.Weight, err = parseWeight(value)
	case "up":
		m.Up, err = parseUp(value)
	case "tokens":
		m.Tokens, err = parseTokens(value)
	default:
		err = errors.New("is not a field of a member: those are id, addr, zone, weight, tokens and up")
	}
	return err
}

// parseText returns a value as it was written, so that the ids "007" and "no" stay text.
func parseText(value *yaml.Node) (string, error) {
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

func parseWeight(value *yaml.Node) (*float64, error) {
	text, err := parseText(value)
	if err != nil {
		return nil, err
	}
	weight, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil, fmt.Errorf("must be a number such as 2 or 0.5, not %.40q", text)
	}
	return &weight, nil
}

// parseUp takes all of YAML's words for a boolean, such as yes and off.
func parseUp(value *yaml.Node) (*bool, error) {
	text, err := parseText(value)
	if err != nil {
		return nil, err
	}
	var up bool
	err = yaml.Unmarshal([]byte(text), &up)
	if err != nil || text == "" {
		return nil, fmt.Errorf("must be true or false, not %.40q", text)
	}
	return &up, nil
}

func parseTokens(list *yaml.Node) ([]ring.Token, error) {
	if list.Kind != yaml.SequenceNode {
		return nil, errors.New("must be a list, such as [10, 30]")
	}
	tokens := make([]ring.Token, len(list.Content))
	for i, item := range list.Content {
		err := tokens[i].UnmarshalText([]byte(item.Value))
		if err != nil || item.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("must hold whole numbers below 2^64, not %.40q", item.Value)
		}
	}
	return tokens, nil
}
