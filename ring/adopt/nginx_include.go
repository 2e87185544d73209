package adopt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const (
	maxIncludes     = 10_000
	maxIncludeDepth = 32
)

var errTooManyIncludes = fmt.Errorf("the limit is %d includes and included files: give a file that has only the upstream", maxIncludes)

// includer follows includes, and holds all of them together to the limits.
type includer struct {
	// prefix is the directory of the main config. Relative paths start there,
	// whichever file names them. It is empty for input that is not a file, whose
	// includes are not followed.
	prefix string
	// totalBytes and totalIncludes count against MaxInput and maxIncludes.
	totalBytes, totalIncludes int
	// open are the files whose includes are being followed, outermost first.
	open []*source
	// unreadable are the includes that could not be read.
	unreadable []string
	// unmatched are the patterns that matched no file.
	unmatched []string
	// onInclude, if set, sees each include before its files are read.
	onInclude func(context, pattern string, matches []string)
}

// expand replaces the includes among one block's directives with what they hold.
func (in *includer) expand(block []directive, context string) ([]directive, error) {
	var out []directive
	for _, d := range block {
		if d.name != "include" {
			out = append(out, d)
			continue
		}
		if len(d.args) != 1 || d.hasBlock {
			return nil, d.locate(errors.New(`include needs one path, and a ";" after it`))
		}
		included, err := in.follow(unquote(d.args[0]), context)
		if err != nil {
			return nil, err
		}
		out = append(out, included...)
	}
	return out, nil
}

// follow returns the directives of all the files that one include names.
func (in *includer) follow(pattern, context string) ([]directive, error) {
	var out []directive
	if err := in.count(0); err != nil {
		return nil, err
	}
	if in.prefix == "" {
		in.unreadable = append(in.unreadable, pattern)
		return nil, nil
	}
	// Paths are never cleaned: "link/.." is the parent of the link's target, not ".".
	start := in.prefix
	if filepath.IsAbs(pattern) {
		start = "/"
		pattern = pattern[1:]
	}
	paths, err := glob(start, pattern)
	if err != nil {
		return nil, fileError(start+pattern, err)
	}
	if in.onInclude != nil {
		in.onInclude(context, start+pattern, paths)
	}
	if len(paths) == 0 {
		in.unmatched = append(in.unmatched, start+pattern)
	}
	for _, path := range paths {
		included, err := in.read(path, context)
		if err != nil {
			return nil, err
		}
		out = append(out, included...)
	}
	return out, nil
}

// read returns the directives of one included file, with its own includes expanded.
func (in *includer) read(path, context string) ([]directive, error) {
	file, err := readRegularFile(path)
	if errors.Is(err, errNotRegular) || errors.Is(err, os.ErrPermission) {
		in.unreadable = append(in.unreadable, path)
		return nil, in.count(0)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(in.open, file.isSameFile) {
		return nil, fileError(path, errors.New("it includes itself, directly or through other files"))
	}
	if len(in.open) > maxIncludeDepth {
		return nil, fileError(path, fmt.Errorf("includes may nest %d deep", maxIncludeDepth))
	}
	if err := in.count(len(file.text)); err != nil {
		return nil, err
	}
	block, err := parseNginx(file)
	if err != nil {
		return nil, fileError(path, err)
	}
	in.open = append(in.open, file)
	defer func() { in.open = in.open[:len(in.open)-1] }()
	return in.expand(block, context)
}

// count adds one include or included file of that size to the totals.
func (in *includer) count(bytes int) error {
	in.totalBytes += bytes
	in.totalIncludes++
	if in.totalIncludes > maxIncludes {
		return errTooManyIncludes
	}
	if in.totalBytes > MaxInput {
		return errTooLong
	}
	return nil
}
