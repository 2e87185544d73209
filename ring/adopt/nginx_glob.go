package adopt

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// glob lists the files that a pattern names under start, which ends in "/". It
// follows the C library's glob, which nginx uses. filepath.Glob would clean the
// paths, and look into hidden directories.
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
