// Package output prints lines, tables and JSON. It never lets a user's text, such
// as a node's id, act on the terminal: control characters come out as escapes.
package output

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line prints one line, escaped.
func Line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Escape(fmt.Sprintf(format, args...)))
}

// BlankLine prints an empty line.
func BlankLine(w io.Writer) { fmt.Fprintln(w) }

// Escape writes out all that a terminal would act on, as in a Go string: a
// newline as \n, an escape as \x1b.
func Escape(text string) string {
	if !strings.ContainsFunc(text, isBeyondPrintableASCII) {
		return text
	}
	var escaped strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		isInvalidByte := r == utf8.RuneError && size == 1
		if isInvalidByte || !unicode.IsGraphic(r) {
			quoted := strconv.Quote(text[:size])
			escaped.WriteString(quoted[1 : len(quoted)-1])
		} else {
			escaped.WriteRune(r)
		}
		text = text[size:]
	}
	return escaped.String()
}

func isBeyondPrintableASCII(r rune) bool { return r < ' ' || r > '~' }
