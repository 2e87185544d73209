// Package export keeps a proxy's config file in step with a ring, and runs the
// command that makes the proxy read it. It never replaces content that it did
// not read, never leaves in place a file that the command rejected, and never
// changes a ring.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

// The defaults of Config.
const (
	DefaultExecTimeout = 2 * time.Minute
	DefaultRecheck     = 5 * time.Second
)

// Config says what to write where. Only To and Output are needed.
type Config struct {
	To      adopt.Program
	Options adopt.ExportOptions
	// Output is the config to keep current. If it has content and Options has no
	// Base, it is edited in place, or else the file in which it includes the upstream.
	Output string
	// Exec is run in sh after each change, and is killed after ExecTimeout.
	Exec        string
	ExecTimeout time.Duration
	// ExecOutput receives all that Exec prints.
	ExecOutput io.Writer
	// Interactive lets Exec ask questions at the terminal, as sudo does. A timeout
	// then kills only the shell, and not what it has started.
	Interactive bool
	// Recheck is how often Watch looks for edits, and tries again what has failed.
	Recheck time.Duration
	// Report is called once the file is current and Exec has succeeded. Its error
	// ends the export.
	Report func(Result) error
	// Notify is called with each sentence that the operator should read.
	Notify func(string)
}

// Result says what an export did.
type Result struct {
	Epoch uint64
	// File holds the servers: Output, or a file that it includes.
	File    string
	Changed bool
	// Ran says that Exec was run. It runs for an unchanged file if an earlier
	// export did not see it succeed.
	Ran bool
}

// Source returns a ring's newest epoch.
type Source func() (*ring.Ring, error)

// Once brings the file up to date.
func Once(ctx context.Context, config Config, newest Source) error {
	e := newExporter(config)
	result, err := e.export(ctx, newest)
	if err != nil {
		return err
	}
	return e.Report(result)
}

type exporter struct {
	Config
	// last is the last edit that was planned.
	last *edit
	// pipedBase is what a base that is a pipe gave. It can be read only once.
	pipedBase []byte
	// isWatch is set for Watch, which holds watchLock from its first export on.
	isWatch   bool
	watchLock lockFile
}

func newExporter(config Config) *exporter {
	config.Options.Output = config.Output
	config.ExecTimeout = cmp.Or(config.ExecTimeout, DefaultExecTimeout)
	config.Recheck = cmp.Or(config.Recheck, DefaultRecheck)
	if config.Report == nil {
		config.Report = func(Result) error { return nil }
	}
	if config.Notify == nil {
		config.Notify = func(string) {}
	}
	return &exporter{Config: config}
}

func (e *exporter) notifyf(format string, args ...any) { e.Notify(fmt.Sprintf(format, args...)) }

// export plans first without a lock, to learn which file to lock, and so that a
// current file or a refusal leaves no trace.
func (e *exporter) export(ctx context.Context, newest Source) (Result, error) {
	planned, err := e.plan(newest)
	if err != nil {
		return Result{}, err
	}
	if !e.needsLock(planned) {
		return planned.result(), nil
	}
	lock, err := e.lockConfig(ctx, planned.file)
	if err != nil {
		return Result{}, err
	}
	defer lock.release()
	// Both the file and the ring may have moved on during the wait for the lock.
	final, err := e.plan(newest)
	if err != nil {
		return Result{}, err
	}
	if final.file != planned.file {
		return Result{}, fmt.Errorf("%s: %w", planned.name, errChangedMeanwhile)
	}
	if final.startsWatch {
		if err := e.lockWatch(ctx, final); err != nil {
			return Result{}, err
		}
	}
	if !e.hasWork(final) {
		return final.result(), nil
	}
	return e.apply(ctx, final)
}

// needsLock is also true while another export's command has yet to accept the
// file. It may be put back, so it cannot be called current.
func (e *exporter) needsLock(ed *edit) bool {
	return e.hasWork(ed) || ed.startsWatch || ed.record.Undo != nil
}

func (e *exporter) hasWork(ed *edit) bool {
	return ed.changes() || e.mustRun(ed) || ed.isCopy && !ed.record.isCopy(ed.pool, ed.text)
}

func (e *exporter) mustRun(ed *edit) bool {
	return e.Exec != "" && (ed.changes() || ed.record.Pools[ed.pool].ExecDue)
}

// apply needs the file's lock until it returns. Otherwise putting back the last
// good file could undo what another export wrote while the command ran.
func (e *exporter) apply(ctx context.Context, ed *edit) (Result, error) {
	result := ed.result()
	result.Ran = e.mustRun(ed)
	// The record goes first, so that a crash at any later point is made good by the next export.
	ed.record.begin(ed, result.Ran)
	if err := ed.record.save(ed.file, ed.access); err != nil {
		return Result{}, err
	}
	if result.Changed {
		if err := replaceIfUnchanged(ed.file, ed.old, content{Exists: true, Text: ed.text}, ed.access); err != nil {
			return Result{}, fmt.Errorf("cannot write %s: %w", ed.name, err)
		}
		e.tellOfLostOwner(ed)
	}
	if !result.Ran {
		return result, nil
	}
	if err := e.run(ctx); err != nil {
		return Result{}, fmt.Errorf("%w; %s", err, putBack(ed))
	}
	ed.record.confirm(ed.pool)
	return result, ed.record.save(ed.file, ed.access)
}

// tellOfLostOwner warns if a private file could not be given its owner or group.
// The proxy may have been able to read it by those alone.
func (e *exporter) tellOfLostOwner(ed *edit) {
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

// putBack restores the last good content, and says what became of the file. The
// command stays due: it may have reached the proxy before it failed.
func putBack(ed *edit) string {
	if ed.record.Undo == nil {
		return ed.name + " is left as it was"
	}
	good := ed.record.Undo.LastGood
	err := replaceIfUnchanged(ed.file, content{Exists: true, Text: ed.text}, good, ed.access)
	switch {
	case errors.Is(err, errChangedMeanwhile):
		return ed.name + " was edited while the command ran, and is left as it is"
	case err != nil:
		return fmt.Sprintf("%s still has the rejected config, since it cannot be put back: %v", ed.name, err)
	}
	// The record need not go on holding the config's text, which may have a password.
	ed.record.Undo = nil
	_ = ed.record.save(ed.file, ed.access) // the older record is still true
	if !good.Exists {
		return "the new " + ed.name + " is removed again"
	}
	return "the last good " + ed.name + " is put back"
}
