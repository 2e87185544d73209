package export

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

var errGone = errors.New("it has been deleted or emptied, and a ring cannot give back the rest of a config")

// edit is what one export would do to one file.
type edit struct {
	ring *ring.Ring
	// fullPool is the name that adopt gives the upstream or pool. pool is the
	// same without "http/", which adopt adds only if it finds the main config:
	// two exports of one upstream must agree on its name in the hidden files.
	pool, fullPool string
	// name is the path that the user knows, and file the same with its links followed.
	name, file string
	// old is the content that was read, and text what is to take its place.
	old  content
	text []byte
	// isCopy says that text was made from a base that is another file.
	isCopy bool
	access access
	// narrows says that the file is open to more readers than access allows.
	narrows bool
	record  record
	// startsWatch says that this export is a watch, and that the pool has none yet.
	startsWatch bool
}

func (ed *edit) changes() bool { return ed.narrows || !bytes.Equal(ed.old.Text, ed.text) }

func (ed *edit) result() Result {
	return Result{Epoch: ed.ring.Epoch(), File: ed.name, Changed: ed.changes()}
}

// plan decides which file to write, and with what. It changes nothing.
func (e *exporter) plan(newest Source) (*edit, error) {
	r, err := newest()
	if err != nil {
		return nil, err
	}
	output, err := readContent(e.Output)
	if err != nil {
		return nil, err
	}
	var ed *edit
	switch {
	case e.Options.Base != "":
		ed, err = e.planFromBase(r, output)
	case output.isBlank():
		ed, err = e.planNewFile(r, output)
	default:
		ed, err = e.planInPlace(r)
	}
	if err != nil {
		return nil, err
	}
	ed.startsWatch, err = e.checkWatch(ed)
	if err != nil {
		return nil, err
	}
	// From here on, no edit of the config can make the name mean another upstream.
	e.Options.Pool = ed.fullPool
	e.last = ed
	return ed, nil
}

func (e *exporter) planInPlace(r *ring.Ring) (*edit, error) {
	config, err := e.render(r, e.Output)
	if err != nil {
		return nil, err
	}
	return inPlace(r, config)
}

func (e *exporter) render(r *ring.Ring, base string) (*adopt.Config, error) {
	options := e.Options
	options.Base = base
	if base == e.Options.Base {
		options.BaseText = e.pipedBase
	}
	return adopt.Render(r, e.To, options)
}

// planNewFile writes a lone upstream or pool, but not in place of a larger
// config that was there before: an editor may be in the middle of saving that.
func (e *exporter) planNewFile(r *ring.Ring, output content) (*edit, error) {
	if e.last != nil && !e.wasAlone(e.last) {
		return nil, fmt.Errorf("%s: %w", e.Output, errGone)
	}
	config, err := e.render(r, "")
	if err != nil {
		return nil, err
	}
	return newEdit(r, config, e.Output, output)
}

// wasAlone reports whether the output held nothing but what the options give.
func (e *exporter) wasAlone(ed *edit) bool {
	alone, err := e.render(ed.ring, "")
	return err == nil && ed.name == e.Output && bytes.Equal(alone.Text, ed.text)
}

func (e *exporter) planFromBase(r *ring.Ring, output content) (*edit, error) {
	base := e.Options.Base
	if err := e.readBaseIfPiped(); err != nil {
		return nil, err
	}
	config, err := e.render(r, base)
	if err != nil {
		return nil, err
	}
	if adopt.SameFile(base, e.Output) || adopt.SameFile(config.From, e.Output) {
		return inPlace(r, config)
	}
	// own is what editing the output in place would give, if that is possible.
	own, _ := e.render(r, e.Output)
	if own != nil && adopt.SameFile(own.From, config.From) { // the output includes the base's upstream
		return inPlace(r, own)
	}
	if config.From != base {
		return nil, &adopt.IncludedError{Base: base, File: config.From}
	}
	ed, err := newEdit(r, config, e.Output, output)
	if err != nil {
		return nil, err
	}
	differsInServersOnly := own != nil && own.From == e.Output && bytes.Equal(own.Text, config.Text)
	if !output.isBlank() && !differsInServersOnly && !ed.record.isCopy(ed.pool, output.Text) {
		return nil, fmt.Errorf("%s has content that did not come from %s, and would lose it: "+
			"leave out --base to edit it in place, or delete it to have it written from the base", e.Output, base)
	}
	ed.isCopy = true
	if e.pipedBase != nil {
		// A pipe's mode says nothing of who may read the text that came through it.
		if !output.Exists {
			ed.access.mode = 0o600
		}
		return ed, nil
	}
	return ed, ed.limitAccessTo(base)
}

// readBaseIfPiped keeps the text of a base such as /dev/stdin, since every export plans twice.
func (e *exporter) readBaseIfPiped() error {
	info, err := os.Stat(e.Options.Base)
	isPipe := err == nil && info.Mode().Type() == fs.ModeNamedPipe
	if !isPipe || e.pipedBase != nil {
		return nil
	}
	pipe, err := os.Open(e.Options.Base)
	if err != nil {
		return err
	}
	defer pipe.Close()
	e.pipedBase, err = io.ReadAll(io.LimitReader(pipe, maxFileSize+1))
	return err
}

func inPlace(r *ring.Ring, config *adopt.Config) (*edit, error) {
	if config.LayoutOnly {
		config.Text = config.Original
	}
	return newEdit(r, config, config.From, content{Exists: true, Text: config.Original})
}

func newEdit(r *ring.Ring, config *adopt.Config, name string, old content) (ed *edit, err error) {
	ed = &edit{ring: r, fullPool: config.Pool, name: name, old: old, text: config.Text}
	ed.pool = strings.TrimPrefix(config.Pool, "http/")
	ed.file, err = followLinks(name)
	if err != nil {
		return nil, err
	}
	ed.access, err = accessOf(ed.file)
	if errors.Is(err, fs.ErrNotExist) {
		ed.access = access{mode: newFileMode}
	} else if err != nil {
		return nil, err
	}
	ed.record, err = loadRecord(ed.file)
	return ed, err
}

// limitAccessTo keeps a copy from showing a private base, which may hold a
// password, to everyone. An existing copy that is private in its own way stays so.
func (ed *edit) limitAccessTo(base string) error {
	from, err := accessOf(base)
	if err != nil {
		return err
	}
	switch {
	case !from.isPublic() && ed.access.isPublic():
		ed.access, ed.narrows = access{mode: from.mode & newFileMode, owner: from.owner}, true
	case !ed.old.Exists:
		ed.access.mode &= from.mode
	}
	return nil
}

// maxFileSize is the size of the longest config in UTF-16, with its byte order mark.
const maxFileSize = 2*adopt.MaxInput + 2

// content is what a path holds.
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
