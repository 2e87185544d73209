package export

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

// planFromBase plans an export with Options.Base. The output becomes a copy of
// the base, unless the two are parts of one configuration. Then the file that
// holds the upstream is edited in place: copying conf.d/app.conf over the
// nginx.conf that includes it would destroy the main config.
func (e *exporter) planFromBase(r *ring.Ring, output content) (*edit, error) {
	base := e.Options.Base
	if err := e.readBaseIfPiped(); err != nil {
		return nil, err
	}
	fromBase, err := e.render(r, base)
	if err != nil {
		return nil, err
	}
	outputIsPartOfBase := adopt.SameFile(base, e.Output) || adopt.SameFile(fromBase.From, e.Output)
	if outputIsPartOfBase {
		return editInPlace(r, fromBase)
	}

	// fromOutput is nil if the output could not be edited in place.
	fromOutput, _ := e.render(r, e.Output)
	outputIncludesUpstream := fromOutput != nil && adopt.SameFile(fromOutput.From, fromBase.From)
	if outputIncludesUpstream {
		return editInPlace(r, fromOutput)
	}
	if fromBase.From != base {
		return nil, &adopt.IncludedError{Base: base, File: fromBase.From}
	}

	ed, err := newEdit(r, fromBase, e.Output, output)
	if err != nil {
		return nil, err
	}
	differsInServersOnly := fromOutput != nil && fromOutput.From == e.Output && bytes.Equal(fromOutput.Text, fromBase.Text)
	losesNothing := output.isBlank() || differsInServersOnly || ed.state.hasNotedCopy(ed.pool, output.Text)
	if !losesNothing {
		return nil, fmt.Errorf("%s has content that did not come from %s, and would lose it: "+
			"leave out --base to edit it in place, or delete it to have it written from the base", e.Output, base)
	}
	ed.isCopy = true
	return ed, e.limitAccessToBase(ed)
}

// readBaseIfPiped keeps the text of a base such as /dev/stdin. A pipe gives its
// text only once, and every export plans twice.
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

// limitAccessToBase keeps a copy from showing everyone a private base, which may
// hold a password. An existing copy that is private in its own way stays as it is.
func (e *exporter) limitAccessToBase(ed *edit) error {
	if e.pipedBase != nil {
		// A pipe's mode says nothing of who may read the text that came through it.
		if !ed.before.Exists {
			ed.access.mode = privateMode
		}
		return nil
	}
	base, err := accessOf(e.Options.Base)
	if err != nil {
		return err
	}
	switch {
	case !base.isPublic() && ed.access.isPublic():
		ed.access = access{mode: base.mode & newFileMode, owner: base.owner}
		ed.isTooPublic = true
	case !ed.before.Exists:
		ed.access.mode &= base.mode
	}
	return nil
}
