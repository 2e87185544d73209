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
	stateFormat = 1
	stateSuffix = ".ringward-state"
)

// state is what an export must know of earlier exports of the same file, also of
// one that crashed. It is stored beside the file, and removed when it is empty.
type state struct {
	Format int                  `json:"format"`
	Pools  map[string]poolState `json:"pools"`
	// Undo is set from a write until a command accepts the file, or the file is put back.
	Undo *undo `json:"undo,omitempty"`
}

type poolState struct {
	// ExecDue says that the command has not succeeded since the pool was last
	// written, so the proxy may have other servers than the file.
	ExecDue bool `json:"exec_due,omitempty"`
	// Copies are the digests of the copies of a base that the file may hold: the one
	// written last, and those that a crash or a failed command can leave in its
	// place. Content with such a digest has nobody's edits in it.
	Copies []string `json:"copies,omitempty"`
}

func (p poolState) isEmpty() bool { return !p.ExecDue && len(p.Copies) == 0 }

type undo struct {
	LastGood content `json:"last_good"`
	// Written is the digest of what took its place. Once the file holds
	// anything else, LastGood is out of date.
	Written string `json:"written"`
}

func digest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

// hasNotedCopy reports whether text is among the pool's Copies.
func (s *state) hasNotedCopy(pool string, text []byte) bool {
	return slices.Contains(s.Pools[pool].Copies, digest(text))
}

// begin notes an edit that is about to be made.
func (s *state) begin(ed *edit) {
	// After a crash, the file that was read is itself one that no command has
	// accepted. The last good content is then still the one from before the crash.
	followsCrash := s.Undo != nil && s.Undo.Written == digest(ed.before.Text)

	pool := s.Pools[ed.pool]
	if ed.runsCommand {
		pool.ExecDue = true
	}
	if ed.isCopy {
		pool.Copies = []string{digest(ed.before.Text), digest(ed.after.Text)}
		if followsCrash && s.hasNotedCopy(ed.pool, s.Undo.LastGood.Text) {
			pool.Copies = append(pool.Copies, digest(s.Undo.LastGood.Text))
		}
	}
	s.Pools[ed.pool] = pool

	switch {
	case ed.runsCommand && followsCrash:
		s.Undo.Written = digest(ed.after.Text)
	case ed.runsCommand && ed.changesFile():
		s.Undo = &undo{LastGood: ed.before, Written: digest(ed.after.Text)}
	default:
		s.Undo = nil
	}
}

// confirm notes that the command has succeeded.
func (s *state) confirm(pool string) {
	s.Pools[pool] = poolState{ExecDue: false, Copies: s.Pools[pool].Copies}
	s.Undo = nil
}

func loadState(file string) (state, error) {
	path := hiddenPath(file, stateSuffix)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state{Format: stateFormat, Pools: map[string]poolState{}}, nil
	}
	if err != nil {
		return state{}, err
	}
	s := state{Format: stateFormat}
	if err := json.Unmarshal(text, &s); err != nil {
		return state{}, fmt.Errorf("%s is damaged: delete it, export again, and reload the proxy yourself", path)
	}
	if s.Format != stateFormat {
		return state{}, fmt.Errorf("%s has format %d, and this version reads format %d: export with the version that wrote it", path, s.Format, stateFormat)
	}
	if s.Pools == nil {
		s.Pools = map[string]poolState{}
	}
	return s, nil
}

// save gives the state the access of the config, whose text it may hold.
func (s *state) save(file string, configAccess access) error {
	maps.DeleteFunc(s.Pools, func(_ string, pool poolState) bool { return pool.isEmpty() })
	path := hiddenPath(file, stateSuffix)
	if len(s.Pools) == 0 {
		if err := removeFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		return nil
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := writeFile(path, text, configAccess, nil); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
