// Package memberfile reads and writes the YAML or JSON list of a ring's members,
// and finds the batch that makes a ring equal to one. It never takes a file that
// may have been cut off as a reason to remove or alter a member.
package memberfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// maxSize is the most bytes that a file may have.
const maxSize = 4 << 20

// File is a list of members.
type File struct {
	members []change.Member
	// closed says that the file shows where it ends, by a bracket or by YAML's
	// end marker. Any other list is still a valid list when it is cut short, so
	// Batch removes members only for a file that is closed.
	closed bool
	// endsInMidLine says that the last value runs into the end of the file. Unless
	// the file is closed, Batch then refuses to add or alter the last member.
	endsInMidLine bool
}

var (
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	endMarker = regexp.MustCompile(`(?m)^\.\.\.([ \t]|$)`)

	errNoMembers = errors.New("the file lists no members: to empty a ring, name its nodes to 'ringward leave'")
)

// Read reads a file that lists at least one member.
func Read(in io.Reader) (*File, error) {
	text, err := readText(in)
	if err != nil {
		return nil, err
	}
	list, err := parseList(text)
	if err != nil {
		return nil, err
	}

	last := list.Content[len(list.Content)-1]
	f := &File{
		closed:        hasBrackets(list) || endMarker.MatchString(text),
		endsInMidLine: !hasBrackets(last) && !strings.HasSuffix(text, "\n"),
	}
	lineOf := map[string]int{} // by id
	for _, entry := range list.Content {
		m, err := parseMember(entry)
		if err != nil {
			return nil, err
		}
		if first, isListed := lineOf[m.ID]; isListed {
			return nil, fmt.Errorf("line %d: node %q is listed on line %d already", entry.Line, m.ID, first)
		}
		lineOf[m.ID] = entry.Line
		f.members = append(f.members, m)
	}
	return f, nil
}

// hasBrackets reports whether a list is written in [ ], or a member in { }.
func hasBrackets(node *yaml.Node) bool { return node.Style == yaml.FlowStyle }

// readText decodes a file by its byte order mark, and makes its line ends LF.
func readText(in io.Reader) (string, error) {
	decoded := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, maxSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxSize {
		return "", fmt.Errorf("the file is longer than the limit of %d MiB", maxSize>>20)
	}
	return lineEnds.Replace(string(data)), nil
}

// parseList returns the list that a file consists of. It is never empty.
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
