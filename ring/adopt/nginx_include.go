package adopt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxIncludes = 10_000
	maxNesting  = 32
)

var errTooManyIncludes = fmt.Errorf("the limit is %d includes and included files: give a file that has only the upstream", maxIncludes)

// includer follows includes, within one budget for all of them.
type includer struct {
	// prefix is the directory of the main config. Relative paths start there,
	// whichever file names them. It is empty for a stream, which opens no file.
	prefix       string
	bytes, count int
	// open are the files whose includes are being followed, outermost first.
	open []*source
	// unread are the includes that could not be read, and empty the patterns
	// that matched no file.
	unread, empty []string
	// observe, if set, sees each include before its files are read.
	observe func(context, pattern string, paths []string)
}

// expand replaces the includes among one block's directives with what they hold.
func (in *includer) expand(block []directive, context string) (out []directive, err error) {
	for _, d := range block {
		if d.name != "include" {
			out = append(out, d)
			continue
		}
		if len(d.args) != 1 || d.hasBlock {
			return nil, d.fail(errors.New(`include needs one path, and a ";" after it`))
		}
		included, err := in.follow(unquote(d.args[0]), context)
		if err != nil {
			return nil, err
		}
		out = append(out, included...)
	}
	return out, nil
}

func (in *includer) follow(pattern, context string) (out []directive, err error) {
	if err := in.spend(0); err != nil {
		return nil, err
	}
	if in.prefix == "" {
		in.unread = append(in.unread, pattern)
		return nil, nil
	}
	// Paths are never cleaned: after a symbolic link, ".." is not the name before it.
	start := in.prefix
	if filepath.IsAbs(pattern) {
		start, pattern = "/", pattern[1:]
	}
	paths, err := glob(start, pattern)
	if err != nil {
		return nil, fileError(start+pattern, err)
	}
	if in.observe != nil {
		in.observe(context, start+pattern, paths)
	}
	if len(paths) == 0 {
		in.empty = append(in.empty, start+pattern)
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

func (in *includer) read(path, context string) ([]directive, error) {
	file, err := readRegularFile(path)
	if errors.Is(err, errNotRegular) || errors.Is(err, os.ErrPermission) {
		in.unread = append(in.unread, path)
		return nil, in.spend(0)
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(in.open, file.isSameFile) {
		return nil, fileError(path, errors.New("it includes itself, directly or through other files"))
	}
	if len(in.open) > maxNesting {
		return nil, fileError(path, fmt.Errorf("includes may nest %d deep", maxNesting))
	}
	if err := in.spend(len(file.text)); err != nil {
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

func (in *includer) spend(bytes int) error {
	in.bytes += bytes
	in.count++
	if in.count > maxIncludes {
		return errTooManyIncludes
	}
	if in.bytes > MaxInput {
		return errTooLong
	}
	return nil
}

// glob lists the files that a pattern names under start, which ends in "/".
// filepath.Glob would clean the paths, and look into hidden directories.
func glob(start, pattern string) ([]string, error) {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{start + pattern}, nil
	}
	if strings.Contains(pattern, "[:") {
		return nil, errors.New("classes such as [:digit:] are not supported: write a range, such as [0-9]")
	}
	paths := []string{strings.TrimSuffix(start, "/")}
	for part := range strings.SplitSeq(pattern, "/") {
		var deeper []string
		for _, dir := range paths {
			matched, err := globIn(dir+"/", part)
			if err != nil {
				return nil, err
			}
			deeper = append(deeper, matched...)
			if len(deeper) > maxIncludes {
				return nil, errTooManyIncludes
			}
		}
		paths = deeper
	}
	slices.Sort(paths)
	return paths, nil
}

// globIn matches one part of a pattern. As for nginx, a directory that cannot
// be read has no matches.
func globIn(dir, part string) (paths []string, err error) {
	if !strings.ContainsAny(part, `*?[\`) {
		if _, err := os.Lstat(dir + part); err == nil {
			paths = append(paths, dir+part)
		}
		return paths, nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		matched, err := matchName(part, entry.Name())
		if err != nil {
			return nil, err
		}
		if matched {
			paths = append(paths, dir+entry.Name())
		}
	}
	return paths, nil
}

// matchName matches as the C library does: "[!" negates, and a hidden name
// matches only a pattern that starts with a dot.
func matchName(pattern, name string) (bool, error) {
	if strings.HasPrefix(name, ".") && !strings.HasPrefix(pattern, ".") {
		return false, nil
	}
	return filepath.Match(strings.ReplaceAll(pattern, "[!", "[^"), name)
}
