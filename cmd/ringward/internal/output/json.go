package output

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON prints one indented document.
func JSON[T any](w io.Writer, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(EscapeJSON(text), '\n'))
	return err
}

// JSONLine prints one document on one line.
func JSONLine[T any](w io.Writer, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(append(EscapeJSON(text), '\n'))
	return err
}

// EscapeJSON escapes what JSON allows in a string but a terminal would act on,
// such as U+009B. The text stays the same JSON value.
func EscapeJSON(text []byte) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b > '~' }) {
		return text
	}
	escaped := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if r <= '~' || unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// JSONWriter applies EscapeJSON to what is written to it. Each Write must be a
// whole document, as the records of log/slog are.
type JSONWriter struct{ Out io.Writer }

func (j JSONWriter) Write(document []byte) (int, error) {
	_, err := j.Out.Write(EscapeJSON(document))
	return len(document), err
}
