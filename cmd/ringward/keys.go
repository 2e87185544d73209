package main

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

// maxKey is the longest line of a list of keys.
const maxKey = 1 << 20

func keysOf(args []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, key := range args {
			if !yield(key, nil) {
				return
			}
		}
	}
}

// readKeys yields one key a line. Unless raw, it drops what an editor adds (a
// byte order mark, CR before LF, empty lines), and stops at a line that may not
// be the key that was meant: one stray byte gives a key another owner.
func readKeys(in io.Reader, raw bool) iter.Seq2[string, error] {
	split := scanRawLines
	if !raw {
		in, split = transform.NewReader(in, unicode.BOMOverride(transform.Nop)), bufio.ScanLines
	}
	return func(yield func(string, error) bool) {
		lines := bufio.NewScanner(in)
		lines.Buffer(make([]byte, 64<<10), maxKey)
		lines.Split(split)
		n := 1
		for ; lines.Scan(); n++ {
			key := lines.Text()
			if !raw {
				if strings.TrimSpace(key) == "" {
					continue
				}
				if doubt := doubtAbout(key); doubt != "" {
					yield("", fmt.Errorf("line %d, %.60q, %s: correct it or, if the key is really so, add --raw", n, key, doubt))
					return
				}
			}
			if !yield(key, nil) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield("", fmt.Errorf("line %d is longer than the limit of %d MiB: give one key a line", n, maxKey>>20))
		} else if err != nil {
			yield("", err)
		}
	}
}

func doubtAbout(key string) string {
	switch {
	case !utf8.ValidString(key) || strings.Contains(key, "\x00"):
		return "is not UTF-8 text"
	case strings.Contains(key, "\r"):
		return "has a carriage return that no line feed follows"
	case strings.Contains(key, "\ufeff"):
		return "has a byte order mark, as when files are joined"
	case strings.TrimSpace(key) != key:
		return "begins or ends with white space"
	}
	return ""
}

func scanRawLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, data[:i], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// flushingReader sends the answers so far before it waits for more keys.
type flushingReader struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushingReader) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.in.Read(p)
}
