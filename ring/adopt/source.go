package adopt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxInput is the most text that one import reads, in bytes, includes and all.
const MaxInput = 4 << 20

var (
	errTooLong    = fmt.Errorf("the input is longer than the limit of %d MiB: give a file that has only the upstream or pool", MaxInput>>20)
	errNotRegular = errors.New("no regular file is there")
)

// source is the content of one config file or stream.
type source struct {
	// text is UTF-8 with LF line ends, and raw the bytes that it was made from.
	text string
	raw  []byte
	// path and info are empty if it came from a stream.
	path string
	info fs.FileInfo
}

func (s *source) lineAt(offset int) int { return 1 + strings.Count(s.text[:offset], "\n") }

// isSavedAsRead reports whether the file holds its text as it is, apart from CRLF line ends.
func (s *source) isSavedAsRead() bool {
	return strings.ReplaceAll(string(s.raw), "\r\n", "\n") == s.text
}

func (s *source) isSameFile(other *source) bool { return os.SameFile(s.info, other.info) }

func readSource(in io.Reader) (*source, error) {
	var raw bytes.Buffer
	decoded := transform.NewReader(io.TeeReader(in, &raw), unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, MaxInput+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > MaxInput:
		return nil, errTooLong
	case bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New("the input has zero bytes, so it is not text: save it as UTF-8")
	}
	// A lone CR ends a line only in a file that has no LF. Elsewhere it must stay,
	// since an nginx comment runs past it.
	lineEnd := "\r"
	if bytes.IndexByte(data, '\n') >= 0 {
		lineEnd = "\r\n"
	}
	return &source{text: strings.ReplaceAll(string(data), lineEnd, "\n"), raw: raw.Bytes()}, nil
}

func readFile(path string) (*source, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, fileError(path, err)
	}
	src, err := readSource(file)
	if err != nil {
		return nil, fileError(path, err)
	}
	src.path = path
	src.info = info
	return src, nil
}

// readRegularFile is for files that the user did not name. Opening a pipe or a
// device could wait for ever.
func readRegularFile(path string) (*source, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, fileError(path, errNotRegular)
	}
	return readFile(path)
}

// fileError quotes the path, which may come from inside another file.
func fileError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%.200q: %w", path, err)
}

// SameFile reports whether two paths lead to one file that exists.
func SameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
