package export

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ringward/ringward/internal/durable"
	"github.com/ringward/ringward/ring/adopt"
)

// maxFileSize is the size of the longest config in UTF-16, with its byte order mark.
const maxFileSize = 2*adopt.MaxInput + 2

var errChangedMeanwhile = errors.New("something else changed it during the export: export again")

// content is what a path holds: a file with some text, or no file.
type content struct {
	Exists bool   `json:"exists"`
	Text   []byte `json:"text"`
}

func (c content) isBlank() bool { return len(bytes.TrimSpace(c.Text)) == 0 }

func (c content) equal(other content) bool {
	return c.Exists == other.Exists && bytes.Equal(c.Text, other.Text)
}

func readContent(path string) (content, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return content{}, nil
	case err != nil:
		return content{}, err
	case !info.Mode().IsRegular():
		return content{}, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxFileSize:
		return content{}, fmt.Errorf("%s is longer than the limit of %d MiB", path, adopt.MaxInput>>20)
	}
	text, err := os.ReadFile(path)
	return content{Exists: true, Text: text}, err
}

// hiddenPath names a file of ours next to a config. It starts with a dot, so
// that nginx does not include it by a pattern such as conf.d/*.
func hiddenPath(file, suffix string) string {
	return filepath.Join(filepath.Dir(file), "."+filepath.Base(file)+suffix)
}

// followLinks returns the file that a path leads to, which need not exist yet.
// Writing there, and not to the path, keeps a link in sites-enabled a link.
func followLinks(path string) (string, error) {
	file, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	dir, name := filepath.Split(path)
	dir, err = filepath.EvalSymlinks(dir + ".")
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", path, err)
	}
	target, err := os.Readlink(path)
	isLink := err == nil
	if !isLink {
		return filepath.Join(dir, name), nil
	}
	if !filepath.IsAbs(target) {
		target = dir + "/" + target // filepath.Join would resolve ".." without following links
	}
	return followLinks(target)
}

// replaceIfUnchanged makes the file hold next, if it still holds expected. Editors
// take no lock, so it compares at the last moment before the rename.
func replaceIfUnchanged(file string, expected, next content, a access) error {
	checkUnchanged := func() error {
		current, err := readContent(file)
		if err == nil && !current.equal(expected) {
			return errChangedMeanwhile
		}
		return err
	}
	if next.Exists {
		return writeFile(file, next.Text, a, checkUnchanged)
	}
	if err := checkUnchanged(); err != nil {
		return err
	}
	return removeFile(file)
}

// writeFile replaces a file atomically and durably. If there is a beforeRename
// and it fails, the file stays as it is.
func writeFile(file string, text []byte, a access, beforeRename func() error) error {
	mode := a.mode
	if a.owner != nil {
		mode = privateMode // until the file is in the right group
	}
	pending, err := durable.StageBeside(file, mode)
	if err != nil {
		return err
	}
	defer pending.Discard()

	if a.owner != nil {
		if err := a.applyTo(pending.File); err != nil {
			return err
		}
	}
	if _, err := pending.Write(text); err != nil {
		return err
	}
	// Syncing is slow. Doing it here keeps it out of the time between beforeRename and the rename.
	if err := pending.Sync(); err != nil {
		return err
	}
	if beforeRename != nil {
		if err := beforeRename(); err != nil {
			return err
		}
	}
	if err := pending.Rename(file); err != nil {
		return err
	}
	syncDirectoryOf(file)
	return nil
}

func removeFile(file string) error {
	if err := os.Remove(file); err != nil {
		return err
	}
	syncDirectoryOf(file)
	return nil
}

// syncDirectoryOf reports no error: the change is already made, and some file
// systems cannot sync a directory.
func syncDirectoryOf(file string) { _ = durable.SyncDirectory(filepath.Dir(file)) }
