package adopt

import (
	"errors"
	"fmt"
	"strings"
)

const (
	// maxBlockDepth bounds the parser's recursion.
	maxBlockDepth = 100
	nginxSpace    = " \t\r\n"
)

// directive is a name and its arguments, ended by ";" or by a block.
type directive struct {
	name string
	// args are as they were written, with their quotes and escapes.
	args     []string
	hasBlock bool
	block    []directive
	// The directive is file.text[start:end].
	file       *source
	start, end int
}

// locate adds the directive's file and line to an error.
func (d directive) locate(err error) error {
	line := d.file.lineAt(d.start)
	if d.file.path == "" {
		return fmt.Errorf("line %d: %w", line, err)
	}
	return fmt.Errorf("%.200q, line %d: %w", d.file.path, line, err)
}

var nginxEscapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

// unquote returns the value of a word as it was written.
func unquote(word string) string {
	if isQuote(word[0]) {
		word = word[1 : len(word)-1]
	}
	return nginxEscapes.Replace(word)
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

func isOneOf(c byte, chars string) bool { return strings.IndexByte(chars, c) >= 0 }

// nginxParser splits a file into directives by nginx's own rules, which differ
// from most languages: a quote, "#" and "}" are special only at the start of a
// word. It keeps byte offsets, so that an export can replace exactly one block.
type nginxParser struct {
	file *source
	pos  int
}

// parseNginx returns the directives of one file.
func parseNginx(file *source) ([]directive, error) {
	p := nginxParser{file: file}
	all, err := p.block(0)
	if err != nil {
		return nil, fmt.Errorf("not an nginx config: line %d: %w", file.lineAt(p.pos), err)
	}
	return all, nil
}

func (p *nginxParser) rest() string { return p.file.text[p.pos:] }

func (p *nginxParser) nextIsOneOf(chars string) bool {
	return p.rest() != "" && isOneOf(p.rest()[0], chars)
}

// block reads directives up to the closing brace, or at depth 0 up to the end.
func (p *nginxParser) block(depth int) (all []directive, err error) {
	if depth > maxBlockDepth {
		return nil, fmt.Errorf("blocks may nest %d deep", maxBlockDepth)
	}
	for {
		p.skipSpaceAndComments()
		atEnd := p.rest() == ""
		atBrace := p.nextIsOneOf("}")
		switch {
		case atEnd && depth == 0:
			return all, nil
		case atEnd:
			return nil, errors.New(`the file ends where a "}" is missing`)
		case atBrace && depth == 0:
			return nil, errors.New(`this is a "}" too many`)
		case atBrace:
			p.pos++
			return all, nil
		}
		d, err := p.directive(depth)
		if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
}

func (p *nginxParser) directive(depth int) (d directive, err error) {
	d = directive{file: p.file, start: p.pos}
	var words []string
	for p.rest() != "" && !p.nextIsOneOf(";{}") {
		word, err := p.word()
		if err != nil {
			return d, err
		}
		words = append(words, word)
		p.skipSpaceAndComments()
	}
	if len(words) == 0 {
		return d, fmt.Errorf("%q has no directive before it", p.rest()[:1])
	}
	d.name = unquote(words[0])
	d.args = words[1:]
	if !p.nextIsOneOf(";{") {
		p.pos = d.start // the error names the line on which the directive starts
		return d, fmt.Errorf(`%.40q has no ";" after it`, d.name)
	}
	d.hasBlock = p.nextIsOneOf("{")
	p.pos++
	switch {
	case d.hasBlock && strings.HasSuffix(d.name, "_by_lua_block"):
		err = p.skipLua()
	case d.hasBlock:
		d.block, err = p.block(depth + 1)
	}
	d.end = p.pos
	return d, err
}

func (p *nginxParser) skipSpaceAndComments() {
	rest := strings.TrimLeft(p.rest(), nginxSpace)
	for strings.HasPrefix(rest, "#") {
		_, rest, _ = strings.Cut(rest, "\n")
		rest = strings.TrimLeft(rest, nginxSpace)
	}
	p.pos = len(p.file.text) - len(rest)
}

// word reads one word, and returns it as it was written.
func (p *nginxParser) word() (word string, err error) {
	if isQuote(p.rest()[0]) {
		word, err = quotedWord(p.rest())
	} else {
		word = bareWord(p.rest())
	}
	p.pos += len(word)
	return word, err
}

// quotedWord returns the word that text starts with, quotes and all.
func quotedWord(text string) (string, error) {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++ // the next character is escaped
		case quote:
			// A parenthesis may follow at once, as in: if ($a = "b") {
			if i+1 < len(text) && !isOneOf(text[i+1], nginxSpace+";{)") {
				return "", fmt.Errorf(`%.80q needs a space or ";" after its closing quote`, text[:i+1])
			}
			return text[:i+1], nil
		}
	}
	return "", errors.New("a quote is never closed")
}

// bareWord returns the word without quotes that text starts with.
func bareWord(text string) string {
	afterDollar := false
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '{' && afterDollar { // as in ${name}
			continue
		}
		if isOneOf(c, nginxSpace+";{") {
			return text[:i]
		}
		afterDollar = c == '$'
		if c == '\\' {
			i++ // the next character is escaped
		}
	}
	return text
}
