package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Format is the version of the progress file, and of a Membership.
const Format = 1

// NewerFormatError refuses a file that a later version has written.
type NewerFormatError struct {
	path   string
	format int
}

func (e NewerFormatError) Error() string {
	return fmt.Sprintf("%s has format %d, and this version of Ringward reads format %d: use the version that wrote it, or a later one", e.path, e.format, Format)
}

// progressSize is within one sector of a disk, so that no crash tears a write.
const progressSize = 256

// Progress is what etcd's files are known to have held. It is kept outside
// them, so that files which are lost, cut short or put back from a copy do not
// pass for a new store or a crashed one. The zero value knows nothing.
type Progress struct {
	Format int `json:"format"`
	// New says that the store has never finished starting, so its files may be absent.
	New bool `json:"new,omitempty"`
	// LogIndex is an entry that etcd had synced to its log.
	LogIndex uint64 `json:"log_index"`
	// Seal is the database's, as etcd left it when it last stopped cleanly.
	Seal Seal `json:"seal,omitzero"`
}

// ProgressFile holds a Progress. It is safe for concurrent use.
type ProgressFile struct {
	mu       sync.Mutex
	file     *os.File
	progress Progress
}

// OpenProgress creates the file if there is none. One that cannot be decoded
// knows nothing, which leaves etcd's files to speak for themselves.
func OpenProgress(path string) (*ProgressFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	p := &ProgressFile{file: file}
	if err := json.NewDecoder(io.LimitReader(file, progressSize)).Decode(&p.progress); err != nil {
		p.progress = Progress{}
	}
	if p.progress.Format > Format {
		_ = file.Close()
		return nil, NewerFormatError{path, p.progress.Format}
	}
	return p, nil
}

// Get returns what the file holds.
func (p *ProgressFile) Get() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.progress
}

// Set replaces what the file holds, durably.
func (p *ProgressFile) Set(progress Progress) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress = progress
	if err := p.write(); err != nil {
		return err
	}
	return p.file.Sync()
}

// Advance raises LogIndex. It does not wait for the disk: after a power cut the
// file may be behind the log, but it is never ahead.
func (p *ProgressFile) Advance(logIndex uint64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if logIndex <= p.progress.LogIndex {
		return nil
	}
	p.progress.LogIndex = logIndex
	return p.write()
}

func (p *ProgressFile) write() error {
	p.progress.Format = Format
	data, err := json.Marshal(p.progress)
	if err != nil {
		return err
	}
	padded := fmt.Appendf(nil, "%-*s\n", progressSize-1, data)
	_, err = p.file.WriteAt(padded, 0)
	return err
}

// Close closes the file.
func (p *ProgressFile) Close() error { return p.file.Close() }

// trackedFile is an empty file among etcd's files, which says that the progress
// file is about them. The first version of Ringward knows neither file. When it
// restores a backup it replaces etcd's files by new ones with a short log, and
// leaves a progress file behind against which those would look cut short.
const trackedFile = "tracked"

// MarkTracked says that the progress file is about the etcd files in dir.
func MarkTracked(dir string) error {
	return os.WriteFile(filepath.Join(dir, trackedFile), nil, 0o600)
}

func isTracked(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, trackedFile))
	return !errors.Is(err, fs.ErrNotExist)
}
