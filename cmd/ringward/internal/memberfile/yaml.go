package memberfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	startOfJSON = regexp.MustCompile(`^\s*\[\s*\{\s*"`)
	// pasteDebris finds what comes along when a list is copied from a page or a
	// program: a no-break space, a Markdown fence or a JavaScript comment.
	pasteDebris = regexp.MustCompile("(?m)\u00a0|^[ \t]*(```|//)")
)

func parseYAML(text string) (*yaml.Node, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, errNoMembers
	}
	if err != nil {
		return nil, syntaxError(text, err)
	}
	var second yaml.Node
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, errors.New("the file goes on after the end of its list: make it one list")
	}
	return document.Content[0], nil
}

// syntaxError adds what the YAML parser's own words do not show.
func syntaxError(text string, yamlErr error) error {
	cause := strings.TrimPrefix(yamlErr.Error(), "yaml: ")
	lineAt := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }

	// In JSON, the YAML parser may stop at a valid escape before it reaches the fault.
	jsonErr := json.Unmarshal([]byte(text), new(json.RawMessage))
	if fault, ok := errors.AsType[*json.SyntaxError](jsonErr); ok && startOfJSON.MatchString(text) {
		cause = fmt.Sprintf("as JSON, line %d: %s; as YAML, %s", lineAt(int(fault.Offset)-1), fault, cause)
	}
	if at := pasteDebris.FindStringIndex(text); at != nil {
		debris := strings.Trim(text[at[0]:at[1]], " \t")
		cause += fmt.Sprintf("; line %d has %+q, which neither format allows there", lineAt(at[0]), debris)
	}
	return fmt.Errorf("not a whole YAML or JSON list in UTF-8: %s", cause)
}
