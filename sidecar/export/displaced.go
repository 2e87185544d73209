package export

import (
	"fmt"
	"strings"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A config does not hold enough to make its ring again. So the last ring that was
// exported is kept beside it, and is set aside before a restored ring is written.

func (ed *edit) ringPath() string { return hiddenPath(ed.file, ".ringward-ring-"+ed.ring.Name()) }

// lastExported returns the ring that this export or an earlier one noted, or nil.
func (e *exporter) lastExported(ed *edit) *ring.Ring {
	if e.noted == nil {
		e.noted, _ = client.ReadFile(ed.ringPath()) // a file that cannot be read has nothing to keep
	}
	return e.noted
}

// keepDisplaced sets the last ring aside if a restore has displaced it. The config
// must not change until it has.
func (e *exporter) keepDisplaced(ed *edit) error {
	last := e.lastExported(ed)
	if last == e.setAside || !client.Displaces(ed.ring, last) {
		return nil
	}
	path := ed.ringPath() + client.BeforeRestoreSuffix
	if err := client.KeepDisplaced(path, last); err != nil {
		return fmt.Errorf("cannot keep the ring that a restore has displaced: %w", err)
	}
	e.setAside = last
	e.notifyf("Ring %s was restored from a backup: %s. To undo that, restore the same backup again with --ring-file %s.",
		last.Name(), strings.Join(change.FirstFew(change.Reverted(last, ed.ring)), "; "), path)
	return nil
}

// noteExported reports no error, since the export has done what was asked of it. A
// directory that cannot be written fails the first export that has something to write.
func (e *exporter) noteExported(ed *edit) {
	last := e.lastExported(ed)
	if last == nil || last.UID() != ed.ring.UID() || last.Epoch() < ed.ring.Epoch() {
		e.noted = ed.ring
		_ = client.WriteFile(ed.ringPath(), ed.ring)
	}
}
