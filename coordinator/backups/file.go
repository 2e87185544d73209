package backups

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/ringstore"
)

// file is one automatic backup. All but its size is in its name:
//
//	ringward-TIME-SERIES-NUMBER-DIGEST.backup[.partial]
type file struct {
	taken time.Time
	// series is the store's. See ringstore.Store.BackupSeries.
	series string
	// number counts up within a series. It gives the order, since a clock can go back.
	number uint64
	// digest is that of the rings' state just before the backup began.
	digest  uint32
	partial bool
	size    int64
}

const (
	timeLayout    = "20060102T150405Z"
	partialSuffix = ".partial"
)

var namePattern = regexp.MustCompile(`^ringward-(\w+)-(` + ringstore.BackupSeriesPattern + `)-(\d+)-([0-9a-f]+)\.backup(\.partial)?$`)

func (f file) name() string {
	name := fmt.Sprintf("ringward-%s-%s-%06d-%08x.backup", f.taken.UTC().Format(timeLayout), f.series, f.number, f.digest)
	if f.partial {
		return name + partialSuffix
	}
	return name
}

// parseName takes only a name that is exactly as file.name writes it.
func parseName(name string) (f file, ok bool) {
	parts := namePattern.FindStringSubmatch(name)
	if parts == nil {
		return file{}, false
	}
	// A part that does not parse makes the names differ.
	taken, _ := time.Parse(timeLayout, parts[1])
	number, _ := strconv.ParseUint(parts[3], 10, 63)
	digest, _ := strconv.ParseUint(parts[4], 16, 32)
	f = file{taken: taken, series: parts[2], number: number, digest: uint32(digest), partial: parts[5] != ""}
	return f, f.name() == name
}

// newestFirst orders files in the same way on every coordinator, also if two gave one number.
func newestFirst(a, b file) int {
	return cmp.Or(cmp.Compare(b.number, a.number), strings.Compare(b.name(), a.name()))
}

// nextNumber takes files newest first.
func nextNumber(files []file) uint64 {
	if len(files) == 0 {
		return 1
	}
	return files[0].number + 1
}

func totalSize(files []file) (bytes int64) {
	for _, f := range files {
		bytes += f.size
	}
	return bytes
}

// directory is the part of a directory that belongs to one series.
type directory struct {
	path, series string
	// freeSpace is durable.FreeSpace, except in tests.
	freeSpace func(path string) uint64
}

// stagingPrefix begins the name of a backup that is being written.
func (d directory) stagingPrefix() string { return ".ringward-" + d.series + ".staging-" }

// abandonedAfter is how long a staged file goes unwritten before it counts as left by a
// crash. It may be another coordinator's, which at worst has to try again.
const abandonedAfter = 5 * time.Minute

// list returns the series' backups, newest first, and removes what a crash has left.
func (d directory) list() ([]file, error) {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	files := []file{}
	for _, entry := range entries {
		f, isBackup := parseName(entry.Name())
		isOurs := isBackup && f.series == d.series
		isStaged := strings.HasPrefix(entry.Name(), d.stagingPrefix())
		if !entry.Type().IsRegular() || !isOurs && !isStaged {
			continue
		}
		info, err := entry.Info()
		switch {
		case errors.Is(err, fs.ErrNotExist): // another coordinator has just removed it
		case err != nil:
			return nil, err
		case isOurs:
			f.size = info.Size()
			files = append(files, f)
		case time.Since(info.ModTime()).Abs() > abandonedAfter:
			_ = os.Remove(filepath.Join(d.path, entry.Name())) // the next listing tries again
		}
	}
	slices.SortFunc(files, newestFirst)
	return files, nil
}

func (d directory) remove(files []file) error {
	for _, f := range files {
		if err := os.Remove(d.pathOf(f)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (d directory) pathOf(f file) string { return filepath.Join(d.path, f.name()) }

func (d directory) free() uint64 { return d.freeSpace(d.path) }
