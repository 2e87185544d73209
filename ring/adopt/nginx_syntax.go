package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tufanbarisyildirim/gonginx/config"
	"github.com/tufanbarisyildirim/gonginx/parser"
)

const (
	// maxBlocks bounds the parser's recursion.
	maxBlocks   = 50_000
	maxIncludes = 10_000
	maxNesting  = 32
)

// parseNginx returns the directives of one file.
func parseNginx(text string) ([]config.IDirective, error) {
	if strings.Count(text, "{") > maxBlocks {
		return nil, fmt.Errorf("the limit is %d blocks in a file", maxBlocks)
	}
	// The parser stops at a stray brace without a word, and then misses this.
	const end = "end_of_file"
	parsed, err := parser.NewStringParser(text+"\n"+end+";", parser.WithSkipValidDirectivesErr(), parser.WithSkipComments()).Parse()
	if err != nil {
		return nil, fmt.Errorf("not an nginx config: %w (if nginx accepts it, give a file that has only the upstream)", err)
	}
	all := parsed.GetDirectives()
	if len(all) == 0 || all[len(all)-1].GetName() != end {
		return nil, errors.New(`not an nginx config: it has a "}" too many, or its last directive has no ";"`)
	}
	return all[:len(all)-1], nil
}

var nginxEscapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

// unquote returns the value of a word, which the parser keeps as it was written.
func unquote(word string) string {
	if len(word) >= 2 && (word[0] == '"' || word[0] == '\'') {
		word = word[1 : len(word)-1]
	}
	return nginxEscapes.Replace(word)
}

// directive is one that is not an include, with where it was found.
type directive struct {
	config.IDirective
	path string
}

// words returns the parameters as they were written.
func (d directive) words() (words []string) {
	for _, p := range d.GetParameters() {
		words = append(words, p.Value)
	}
	return words
}

func (d directive) fail(err error) error {
	if d.path == "" {
		return fmt.Errorf("line %d: %w", d.GetLine(), err)
	}
	return fmt.Errorf("%.200q, line %d: %w", d.path, d.GetLine(), err)
}

// includer follows includes, within one budget for all of them.
type includer struct {
	// root is the main file. Relative paths start in its directory.
	root         string
	bytes, count int
	open         []string
	// unread are the includes that could not be read, and empty the patterns
	// that matched no file.
	unread, empty []string
}

// expand replaces the includes among one block's directives with what they hold.
func (in *includer) expand(block []config.IDirective, path string) (out []directive, err error) {
	// The parser lists an upstream's servers last, and only lines tell their order.
	block = slices.SortedStableFunc(slices.Values(block), func(a, b config.IDirective) int { return cmp.Compare(a.GetLine(), b.GetLine()) })
	includedServers := 0 // the line of the last include that had any
	for _, parsed := range block {
		d := directive{parsed, path}
		include, ok := parsed.(*config.Include)
		if !ok {
			if isServer(d) && d.GetLine() == includedServers {
				return nil, d.fail(errors.New("a server and an include share this line, and their order matters: give each a line"))
			}
			out = append(out, d)
			continue
		}
		included, err := in.follow(unquote(include.IncludePath))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(included, isServer) {
			includedServers = d.GetLine()
		}
		out = append(out, included...)
	}
	return out, nil
}

func isServer(d directive) bool {
	_, ok := d.IDirective.(*config.UpstreamServer)
	return ok
}

func (in *includer) follow(pattern string) (out []directive, err error) {
	if err := in.spend(0); err != nil {
		return nil, err
	}
	if in.root == "" {
		in.unread = append(in.unread, pattern)
		return nil, nil
	}
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(filepath.Dir(in.root), pattern)
	}
	paths, err := matches(pattern)
	if err != nil {
		return nil, fileError(pattern, err)
	}
	if len(paths) == 0 {
		in.empty = append(in.empty, pattern)
	}
	for _, path := range paths {
		included, err := in.read(path)
		if err != nil {
			return nil, err
		}
		out = append(out, included...)
	}
	return out, nil
}

// matches lists files as the C library does for nginx: sorted, with "[!" to
// negate, and without hidden ones unless the pattern asks for them.
func matches(pattern string) ([]string, error) {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}, nil
	}
	hidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	paths, err := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^"))
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool { return hidden(path) && !hidden(pattern) }), err
}

func (in *includer) read(path string) ([]directive, error) {
	if slices.Contains(in.open, path) {
		return nil, fileError(path, errors.New("it includes itself, directly or through other files"))
	}
	if len(in.open) > maxNesting {
		return nil, fileError(path, fmt.Errorf("includes may nest %d deep", maxNesting))
	}
	// Opening a pipe or a device could wait for ever.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		in.unread = append(in.unread, path)
		return nil, in.spend(0)
	}
	text, err := readFile(path)
	if errors.Is(err, os.ErrPermission) {
		in.unread = append(in.unread, path)
		return nil, in.spend(0)
	}
	if err := cmp.Or(err, in.spend(len(text))); err != nil {
		return nil, err
	}
	block, err := parseNginx(text)
	if err != nil {
		return nil, fileError(path, err)
	}
	in.open = append(in.open, path)
	defer func() { in.open = in.open[:len(in.open)-1] }()
	return in.expand(block, path)
}

func (in *includer) spend(bytes int) error {
	in.bytes += bytes
	if in.count++; in.count > maxIncludes {
		return fmt.Errorf("the limit is %d includes and included files: give a file that has only the upstream", maxIncludes)
	}
	if in.bytes > MaxInput {
		return errTooLong
	}
	return nil
}
