package adopt

import (
	"path/filepath"
	"slices"
)

// The blocks in which an upstream can stand.
const (
	httpContext   = "http"
	streamContext = "stream"
)

// inclusion is what the main config decides about a file such as conf.d/app.conf,
// and the file itself does not say.
type inclusion struct {
	// prefix is the directory in which the file's relative includes start.
	prefix string
	// context is the block that includes the file, or empty if there is none or it is not known.
	context string
}

// inclusionOf looks beside and above a file for an nginx.conf that includes it, or
// would if the file existed. Without one, the file is taken for the main config.
func inclusionOf(path string) inclusion {
	if path == "" {
		return inclusion{}
	}
	for _, dir := range directoriesAbove(path) {
		if found, ok := inclusionBy(filepath.Join(dir, "nginx.conf"), path); ok {
			return found
		}
	}
	return inclusion{prefix: directoryOf(path)}
}

// directoriesAbove lists the nearest first: above the path as given, and then
// above the file that it links to.
func directoriesAbove(path string) []string {
	starts := []string{path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		starts = append(starts, target)
	}
	var dirs []string
	for _, start := range starts {
		absolute, err := filepath.Abs(start)
		if err != nil {
			continue
		}
		// The root is its own parent, so this ends there at the latest.
		for dir := filepath.Dir(absolute); !slices.Contains(dirs, dir); dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// inclusionBy reports whether a main config includes the file, and how.
func inclusionBy(mainConfig, path string) (found inclusion, included bool) {
	file, err := readRegularFile(mainConfig)
	if err != nil {
		return inclusion{}, false
	}
	found.prefix = directoryOf(mainConfig)
	in := includer{prefix: found.prefix}
	in.onInclude = func(context, pattern string, matches []string) {
		// If both blocks include the file, stream counts, since its rules are stricter.
		if found.context != streamContext && includeCovers(pattern, matches, path) {
			found.context = context
			included = true
		}
	}
	_, _ = in.upstreamsInFile(file, "") // a fault in some other file is no reason to refuse this one
	return found, included
}

// includeCovers reports whether an include has a file among its matches, or would if the file existed.
func includeCovers(pattern string, matches []string, path string) bool {
	if slices.ContainsFunc(matches, func(match string) bool { return SameFile(match, path) }) {
		return true
	}
	nameMatches, _ := matchName(filepath.Base(pattern), filepath.Base(path))
	return nameMatches && SameFile(directoryOf(pattern), directoryOf(path))
}

// directoryOf ends in "/". Unlike filepath.Dir, it leaves ".." to the system.
func directoryOf(path string) string {
	dir, _ := filepath.Split(path)
	if dir == "" {
		return "./"
	}
	return dir
}
