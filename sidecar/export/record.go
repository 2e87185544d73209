package export

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
)

const (
	recordFormat = 1
	recordSuffix = ".ringward-state"
)

// record is what the exports of one file must know of each other, also across a
// crash. It is stored beside the file, and only while it has something to say.
type record struct {
	Format int                   `json:"format"`
	Pools  map[string]poolRecord `json:"pools"`
	// Undo is set from a write until a command has accepted the file.
	Undo *undo `json:"undo,omitempty"`
}

type poolRecord struct {
	// ExecDue says that the proxy may have other servers than the file.
	ExecDue bool `json:"exec_due,omitempty"`
	// Copies are the digests of the file before and after it was last written
	// from a base. Content with such a digest has nobody's edits in it.
	Copies []string `json:"copies,omitempty"`
}

type undo struct {
	LastGood content `json:"last_good"`
	// Written is the digest of what took its place. Once the file holds
	// anything else, LastGood is out of date.
	Written string `json:"written"`
}

func digest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

func (r *record) isCopy(pool string, text []byte) bool {
	return slices.Contains(r.Pools[pool].Copies, digest(text))
}

// begin notes an edit that is about to be made.
func (r *record) begin(ed *edit, runsExec bool) {
	// After a crash, the file that was read is itself one that no command has accepted.
	unconfirmed := r.Undo != nil && r.Undo.Written == digest(ed.old.Text)

	pool := r.Pools[ed.pool]
	pool.ExecDue = pool.ExecDue || runsExec
	if ed.isCopy {
		pool.Copies = []string{digest(ed.old.Text), digest(ed.text)}
		if unconfirmed && r.isCopy(ed.pool, r.Undo.LastGood.Text) {
			pool.Copies = append(pool.Copies, digest(r.Undo.LastGood.Text))
		}
	}
	r.Pools[ed.pool] = pool

	switch {
	case runsExec && unconfirmed:
		r.Undo.Written = digest(ed.text)
	case runsExec && ed.changes():
		r.Undo = &undo{LastGood: ed.old, Written: digest(ed.text)}
	default:
		r.Undo = nil
	}
}

// confirm notes that the command has succeeded.
func (r *record) confirm(pool string) {
	r.Pools[pool] = poolRecord{Copies: r.Pools[pool].Copies}
	r.Undo = nil
}

func loadRecord(file string) (record, error) {
	path := beside(file, recordSuffix)
	r := record{Format: recordFormat}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	if err == nil && json.Unmarshal(text, &r) != nil {
		return r, fmt.Errorf("%s is damaged: delete it, export again, and reload the proxy yourself", path)
	}
	if r.Format != recordFormat {
		return r, fmt.Errorf("%s has format %d, and this version reads format %d: export with the version that wrote it", path, r.Format, recordFormat)
	}
	if r.Pools == nil {
		r.Pools = map[string]poolRecord{}
	}
	return r, nil
}

// save gives the record the access of the config, whose text it may hold.
func (r *record) save(file string, a access) error {
	maps.DeleteFunc(r.Pools, func(_ string, pool poolRecord) bool { return !pool.ExecDue && len(pool.Copies) == 0 })
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	path, needed := beside(file, recordSuffix), len(r.Pools) > 0
	err = replace(path, content{Exists: needed, Text: text}, a, func() error { return nil })
	if err != nil && (needed || !errors.Is(err, fs.ErrNotExist)) {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
