// Package keylist reads a list of keys, one a line. It never guesses what a
// doubtful line means, since one stray byte gives a key another owner.
package keylist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the most bytes that a line may have.
const maxLine = 1 << 20

// Keys yields keys. An error is the last thing that it yields.
type Keys = iter.Seq2[string, error]

// Of yields keys that are already known.
func Of(keys []string) Keys {
	return func(yield func(string, error) bool) {
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

// ReadRaw takes every line byte for byte.
func ReadRaw(in io.Reader) Keys { return lines(in, splitAtLineFeeds) }

// Read drops what an editor adds: a byte order mark, CR before LF, and blank
// lines. It stops at a line that may not be the key that was meant.
func Read(in io.Reader) Keys {
	decoded := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	return func(yield func(string, error) bool) {
		number := 0
		for line, err := range lines(decoded, bufio.ScanLines) {
			number++
			if err != nil {
				yield("", err)
				return
			}
			if strings.TrimSpace(line) == "" {
				continue
			}
			if doubt := doubtAbout(line); doubt != "" {
				yield("", fmt.Errorf("line %d, %.60q, %s: correct it or, if the key is really so, add --raw", number, line, doubt))
				return
			}
			if !yield(line, nil) {
				return
			}
		}
	}
}

func lines(in io.Reader, split bufio.SplitFunc) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		scanner := bufio.NewScanner(in)
		scanner.Buffer(make([]byte, 64<<10), maxLine)
		scanner.Split(split)
		count := 0
		for scanner.Scan() {
			count++
			if !yield(scanner.Text(), nil) {
				return
			}
		}
		err := scanner.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("line %d is longer than the limit of %d MiB: give one key a line", count+1, maxLine>>20)
		}
		if err != nil {
			yield("", err)
		}
	}
}

// doubtAbout says why a line may not be the key that was meant, or returns "".
func doubtAbout(line string) string {
	switch {
	case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
		return "is not UTF-8 text"
	case strings.Contains(line, "\r"):
		return "has a carriage return that no line feed follows"
	case strings.Contains(line, "\ufeff"):
		return "has a byte order mark, as when files are joined"
	case strings.TrimSpace(line) != line:
		return "begins or ends with white space"
	}
	return ""
}

// splitAtLineFeeds is bufio.ScanLines, except that it keeps a CR.
func splitAtLineFeeds(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, data[:i], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
