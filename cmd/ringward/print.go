package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// plain returns text with all that a terminal would act on written out as in a
// Go string: a newline as \n, an escape as \x1b.
func plain(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || !unicode.IsGraphic(r) {
			quoted := strconv.Quote(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return b.String()
}

// say prints one line, made plain.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, plain(fmt.Sprintf(format, args...)))
}

// table aligns rows of cells, made plain. It prints nothing until flush.
type table struct{ w *tabwriter.Writer }

// newTable starts a table, with a header if one is given.
func newTable(w io.Writer, header ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(header) > 0 {
		t.row(header...)
	}
	return t
}

// row adds a row. An empty cell shows as a dash, so that columns can be counted.
func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if shown[i] = plain(cell); cell == "" {
			shown[i] = "-"
		}
	}
	fmt.Fprintln(t.w, strings.Join(shown, "\t"))
}

func (t table) flush() error { return t.w.Flush() }

// printJSON prints one indented document.
func printJSON[T any](w io.Writer, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = w.Write(append(plainJSON(text), '\n'))
	}
	return err
}

// plainJSON escapes what JSON allows in a string but a terminal would act on.
func plainJSON(text []byte) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b > '~' }) {
		return text
	}
	out := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if r <= '~' || unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// percent shows a fraction, and never shows one above zero as zero.
func percent(fraction float64) string {
	if fraction > 0 && fraction < 0.0005 {
		return "<0.1%"
	}
	return strconv.FormatFloat(100*fraction, 'f', 1, 64) + "%"
}
