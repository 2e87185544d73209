package export

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

var errOutputGone = errors.New("it has been deleted or emptied, and a ring cannot give back the rest of a config")

// edit is what one export would do to one file. Its base is the existing config
// that gives all that a ring does not know, and its command is Config.Exec.
type edit struct {
	ring *ring.Ring
	// fullPool is the name that adopt gives the upstream or pool.
	fullPool string
	// pool is that name without "http/", which adopt adds only if it finds the main
	// config. Two exports of one upstream must agree on its name in the state
	// and lock files that are kept beside the config.
	pool string

	// name is the file's path as the user knows it.
	name string
	// file is that path with its symbolic links followed.
	file string
	// before is the content that was read, and after is what takes its place.
	before, after content
	// access is the ownership and permissions that the file gets when it is written.
	access access
	// state is what earlier exports have noted about the file.
	state state

	// isCopy says that the new content was made from a base that is another file.
	isCopy bool
	// isTooPublic says that more users can read the copy than can read its base.
	isTooPublic bool
	// runsCommand says that the command must run: the file changes, or the command
	// has not succeeded since the pool was last written.
	runsCommand bool
	// startsWatch says that this export is a watch, and that the pool has none yet.
	startsWatch bool
}

func (ed *edit) changesFile() bool {
	return ed.isTooPublic || !bytes.Equal(ed.before.Text, ed.after.Text)
}

func (ed *edit) hasWork() bool {
	// A copy that is current must still be noted as one. Otherwise, once its base
	// has changed, it would look like a file that somebody has edited.
	isUnnotedCopy := ed.isCopy && !ed.state.hasNotedCopy(ed.pool, ed.after.Text)
	return ed.changesFile() || ed.runsCommand || isUnnotedCopy
}

func (ed *edit) needsLock() bool {
	// While another export's command runs, the file cannot be called current.
	mayBePutBack := ed.state.Undo != nil
	return ed.hasWork() || ed.startsWatch || mayBePutBack
}

func (ed *edit) saveState() error { return ed.state.save(ed.file, ed.access) }

func (ed *edit) result() Result {
	return Result{Epoch: ed.ring.Epoch(), File: ed.name, Changed: ed.changesFile(), Ran: ed.runsCommand}
}

// plan decides which file to write, and with what. It changes no file, but the
// exporter remembers the edit and the pool's full name for a watch's next export.
func (e *exporter) plan(newest Source) (*edit, error) {
	r, err := newest()
	if err != nil {
		return nil, err
	}
	ed, err := e.planContent(r)
	if err != nil {
		return nil, err
	}
	ed.runsCommand = e.Exec != "" && (ed.changesFile() || ed.state.Pools[ed.pool].ExecDue)
	ed.startsWatch, err = e.checkWatch(ed)
	if err != nil {
		return nil, err
	}
	// With the full name, a watch of stream/app stays on that upstream when
	// somebody adds an upstream app to the http block.
	e.Options.Pool = ed.fullPool
	e.lastEdit = ed
	return ed, nil
}

func (e *exporter) planContent(r *ring.Ring) (*edit, error) {
	output, err := readContent(e.Output)
	if err != nil {
		return nil, err
	}
	if e.Options.Base != "" {
		return e.planFromBase(r, output)
	}
	if output.isBlank() {
		return e.planBareFile(r, output)
	}
	config, err := e.render(r, e.Output)
	if err != nil {
		return nil, err
	}
	return editInPlace(r, config)
}

// render puts the ring's servers into a base, or into a bare upstream or pool if base is empty.
func (e *exporter) render(r *ring.Ring, base string) (*adopt.Config, error) {
	options := e.Options
	options.Base = base
	if base == e.Options.Base {
		options.BaseText = e.pipedBase
	}
	return adopt.Render(r, e.To, options)
}

// planBareFile writes a file that has only the upstream or pool. It does not do so
// where a watch saw a larger config before: an editor may be in the middle of saving that.
func (e *exporter) planBareFile(r *ring.Ring, output content) (*edit, error) {
	if e.lastEdit != nil && !e.wasBareFile(e.lastEdit) {
		return nil, fmt.Errorf("%s: %w", e.Output, errOutputGone)
	}
	config, err := e.render(r, "")
	if err != nil {
		return nil, err
	}
	return newEdit(r, config, e.Output, output)
}

// wasBareFile reports whether an edit left nothing in the output but what the ring and the options give.
func (e *exporter) wasBareFile(ed *edit) bool {
	bare, err := e.render(ed.ring, "")
	return err == nil && ed.name == e.Output && bytes.Equal(bare.Text, ed.after.Text)
}

// editInPlace writes a config back to the file that it was made from.
func editInPlace(r *ring.Ring, config *adopt.Config) (*edit, error) {
	if config.LayoutOnly {
		config.Text = config.Original
	}
	return newEdit(r, config, config.From, content{Exists: true, Text: config.Original})
}

func newEdit(r *ring.Ring, config *adopt.Config, name string, before content) (*edit, error) {
	file, err := followLinks(name)
	if err != nil {
		return nil, err
	}
	fileAccess, err := accessOf(file)
	if errors.Is(err, fs.ErrNotExist) {
		fileAccess = access{mode: newFileMode}
	} else if err != nil {
		return nil, err
	}
	fileState, err := loadState(file)
	if err != nil {
		return nil, err
	}
	return &edit{
		ring:     r,
		fullPool: config.Pool,
		pool:     strings.TrimPrefix(config.Pool, "http/"),
		name:     name,
		file:     file,
		before:   before,
		after:    content{Exists: true, Text: config.Text},
		access:   fileAccess,
		state:    fileState,
	}, nil
}
