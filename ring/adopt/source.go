package adopt

import (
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

var errTooLong = fmt.Errorf("the input is longer than the limit of %d MiB: give a file that has only the upstream or pool", MaxInput>>20)

// source is a config's text. Its path is empty if it came from a stream.
type source struct{ text, path string }

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func readText(in io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), MaxInput+1))
	text := lineEnds.Replace(string(data))
	switch {
	case err != nil:
		return "", err
	case len(data) > MaxInput:
		return "", errTooLong
	case strings.Contains(text, "\x00"):
		return "", errors.New("the input has zero bytes, so it is not text: save it as UTF-8")
	}
	return text, nil
}

func readFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fileError(path, err)
	}
	defer file.Close()
	text, err := readText(file)
	if err != nil {
		return "", fileError(path, err)
	}
	return text, nil
}

// fileError quotes the path, which may come from inside another file.
func fileError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%.200q: %w", path, err)
}
