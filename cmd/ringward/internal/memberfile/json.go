package memberfile

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// isJSON reports whether text is one whole JSON value. Such a file cannot go to
// the YAML parser, which refuses some of JSON: the escape \/, surrogate pairs,
// and a line break before a colon.
func isJSON(text string) bool { return utf8.ValidString(text) && json.Valid([]byte(text)) }

// jsonReader turns JSON into the nodes that the YAML parser makes, so that both
// formats meet the same rules and get the same messages.
type jsonReader struct {
	text    string
	decoder *json.Decoder
	// offset and line say where the last token ended.
	offset int64
	line   int
}

func parseJSON(text string) (*yaml.Node, error) {
	r := jsonReader{text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	r.decoder.UseNumber() // a token may need all of its 64 bits
	return r.value()
}

// token returns the next token, and the text that was read to get it.
func (r *jsonReader) token() (token json.Token, written string, err error) {
	token, err = r.decoder.Token()
	written = r.text[r.offset:r.decoder.InputOffset()]
	r.offset = r.decoder.InputOffset()
	r.line += strings.Count(written, "\n")
	return token, written, err
}

func (r *jsonReader) value() (*yaml.Node, error) {
	token, written, err := r.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token {
	case json.Delim('['):
		node.Kind = yaml.SequenceNode
		return node, r.readContent(node)
	case json.Delim('{'):
		node.Kind = yaml.MappingNode
		return node, r.readContent(node)
	case nil:
		node.Tag = "!!null"
	default:
		node.Value = fmt.Sprint(token)
	}
	if hasLoneSurrogate(written, node.Value) {
		return nil, fmt.Errorf(`line %d: %.40q has half of a surrogate pair, such as \ud83d without the escape that follows it`, r.line, node.Value)
	}
	return node, nil
}

// readContent reads an array's values, or an object's keys and values in turn,
// and then the closing bracket.
func (r *jsonReader) readContent(parent *yaml.Node) error {
	parent.Style = yaml.FlowStyle
	for r.decoder.More() {
		child, err := r.value()
		if err != nil {
			return err
		}
		parent.Content = append(parent.Content, child)
	}
	_, _, err := r.token()
	return err
}

// hasLoneSurrogate reports whether a decoded string has a U+FFFD that was not
// written: encoding/json silently puts one in place of half a surrogate pair.
func hasLoneSurrogate(written, decoded string) bool {
	const replacement = string(utf8.RuneError)
	meant := strings.Count(written, replacement) + strings.Count(strings.ToLower(written), `\ufffd`)
	return strings.Count(decoded, replacement) > meant
}
