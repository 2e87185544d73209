package adopt

import (
	"errors"
	"regexp"
	"strings"
)

// luaToken matches a brace, or something in which a brace does not count.
var luaToken = regexp.MustCompile(`(?s)` + strings.Join([]string{
	`[{}]`,
	`(?:--)?\[(=*)\[`,      // the opening of a long string or comment, such as [==[, which ]==] closes
	`--[^\n]*`,             // a comment
	`"(?:[^"\\\n]|\\.)*"?`, // a string
	`'(?:[^'\\\n]|\\.)*'?`,
}, "|"))

// skipLua moves past the closing brace of a block of Lua, in which nginx's
// words and comments mean nothing.
func (p *nginxParser) skipLua() error {
	rest := p.rest()
	for open := 1; open > 0; {
		match := luaToken.FindStringSubmatchIndex(rest)
		if match == nil {
			return errors.New("a block of Lua is never closed")
		}
		token, after := rest[match[0]:match[1]], rest[match[1]:]
		opensLongBracket := match[2] >= 0
		switch {
		case token == "{":
			open++
		case token == "}":
			open--
		case opensLongBracket:
			equalSigns := rest[match[2]:match[3]]
			_, after, _ = strings.Cut(after, "]"+equalSigns+"]")
		}
		rest = after
	}
	p.pos = len(p.file.text) - len(rest)
	return nil
}
