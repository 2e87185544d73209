package export

import (
	"context"
	"errors"
	"fmt"
)

// apply writes the file and runs the command. The caller holds the config's lock
// until it returns. Otherwise, putting back the last good file could undo what
// another export wrote while the command ran.
func (e *exporter) apply(ctx context.Context, ed *edit) (Result, error) {
	// The state is saved first, so that the next export can finish the job after
	// a crash at any later point.
	ed.state.begin(ed)
	if err := ed.saveState(); err != nil {
		return Result{}, err
	}
	if ed.changesFile() {
		if err := replaceIfUnchanged(ed.file, ed.before, ed.after, ed.access); err != nil {
			return Result{}, fmt.Errorf("cannot write %s: %w", ed.name, err)
		}
		e.warnIfOwnerIsLost(ed)
	}
	if !ed.runsCommand {
		return ed.result(), nil
	}
	if err := e.runCommand(ctx); err != nil {
		return Result{}, fmt.Errorf("%w; %s", err, putBack(ed))
	}
	ed.state.confirm(ed.pool)
	return ed.result(), ed.saveState()
}

// warnIfOwnerIsLost speaks up if a private file could not be given its owner or
// group. The proxy may have been able to read it by those alone.
func (e *exporter) warnIfOwnerIsLost(ed *edit) {
	wanted := ed.access.owner
	if wanted == nil || ed.access.isPublic() {
		return
	}
	got, err := accessOf(ed.file)
	if err != nil || *got.owner == *wanted {
		return
	}
	e.notifyf("%s belongs to %d:%d with mode %04o, since this user may not give it to %d:%d. Check that the proxy can read it.",
		ed.name, got.owner.user, got.owner.group, got.mode, wanted.user, wanted.group)
}

// putBack restores the last good content after the command has failed, and says
// what became of the file. The command stays due, since it may have reloaded the
// proxy before it failed.
func putBack(ed *edit) string {
	if ed.state.Undo == nil {
		return ed.name + " is left as it was"
	}
	lastGood := ed.state.Undo.LastGood
	err := replaceIfUnchanged(ed.file, ed.after, lastGood, ed.access)
	if errors.Is(err, errChangedMeanwhile) {
		return ed.name + " was edited while the command ran, and is left as it is"
	}
	if err != nil {
		return fmt.Sprintf("%s still has the rejected config, since it cannot be put back: %v", ed.name, err)
	}

	// The state need not go on holding the config's text, which may have a password.
	ed.state.Undo = nil
	_ = ed.saveState() // if this fails, the older state is still true
	if !lastGood.Exists {
		return "the new " + ed.name + " is removed again"
	}
	return "the last good " + ed.name + " is put back"
}
