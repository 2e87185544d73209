package adopt

import (
	"os"
	"path/filepath"
	"slices"
)

// The blocks in which an upstream can stand.
const (
	httpContext   = "http"
	streamContext = "stream"
)

// place is how nginx comes to read a file, which the file itself does not say.
type place struct {
	// prefix is the directory in which its relative includes start.
	prefix string
	// context is the block that includes it, or empty if there is none or it is not known.
	context string
}

// placeOf looks beside and above a file for an nginx.conf that includes it, or
// would if it existed. Without one, the file is taken for the main config.
func placeOf(path string) place {
	if path == "" {
		return place{}
	}
	for _, dir := range directoriesAbove(path) {
		found, included := placeIn(filepath.Join(dir, "nginx.conf"), path)
		if included {
			return found
		}
	}
	return place{prefix: directoryOf(path)}
}

// directoriesAbove lists the nearest first: above the path as given, and then
// above the file that it links to.
func directoriesAbove(path string) (dirs []string) {
	target, _ := filepath.EvalSymlinks(path)
	for _, start := range []string{path, target} {
		absolute, err := filepath.Abs(start)
		if start == "" || err != nil {
			continue
		}
		for dir := filepath.Dir(absolute); !slices.Contains(dirs, dir); dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// placeIn reports whether a main config includes the file, and where.
func placeIn(main, path string) (found place, included bool) {
	file, err := readRegularFile(main)
	if err != nil {
		return found, false
	}
	found.prefix = directoryOf(main)
	in := includer{prefix: found.prefix, observe: func(context, pattern string, paths []string) {
		// Of http and stream, stream has the stricter rules.
		if found.context != streamContext && names(pattern, paths, path) {
			found.context, included = context, true
		}
	}}
	_, _ = in.upstreamsOf(file, "") // a fault in some other file is no reason to refuse this one
	return found, included
}

// names reports whether an include, which matched paths, names a file that may not exist yet.
func names(pattern string, paths []string, path string) bool {
	if slices.ContainsFunc(paths, func(other string) bool { return SameFile(other, path) }) {
		return true
	}
	matched, _ := matchName(filepath.Base(pattern), filepath.Base(path))
	return matched && SameFile(directoryOf(pattern), directoryOf(path))
}

// directoryOf ends in "/". Unlike filepath.Dir, it leaves ".." to the system.
func directoryOf(path string) string {
	dir, _ := filepath.Split(path)
	if dir == "" {
		return "./"
	}
	return dir
}

// SameFile reports whether two paths lead to one file that exists.
func SameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
