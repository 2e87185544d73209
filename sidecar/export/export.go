// Package export keeps a proxy's config file in step with a ring, and runs the
// command that makes the proxy read it. It never replaces content that it did
// not read, never leaves in place a file that the command rejected, and never
// changes a ring.
//
// An export plans an edit (plan.go, base.go), takes the file's lock (lock.go),
// notes what it is about to do (state.go), and then writes the file and runs the
// command (apply.go). A watch repeats that (watch.go).
package export

import (
	"cmp"
	"context"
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

// exporter holds what lasts from one export of a watch to the next.
type exporter struct {
	Config
	// lastEdit is the last edit that was planned.
	lastEdit *edit
	// pipedBase is what a base that is a pipe gave. It can be read only once.
	pipedBase []byte
	// noted is the last ring that was exported, and setAside the last that a restore displaced.
	noted, setAside *ring.Ring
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

// export brings the file up to date once. It plans twice. The first plan needs no
// lock, so that a current file or a refusal writes nothing, and it finds the file
// to lock. The second counts, since both the file and the ring may have changed
// during the wait for the lock.
func (e *exporter) export(ctx context.Context, newest Source) (Result, error) {
	first, err := e.plan(newest)
	if err != nil {
		return Result{}, err
	}
	if err := e.keepDisplaced(first); err != nil {
		return Result{}, err
	}
	if !first.needsLock() {
		if e.lastExported(first) != nil { // an export that never had to write leaves no trace
			e.noteExported(first)
		}
		return first.result(), nil
	}
	lock, err := e.lockConfig(ctx, first.file)
	if err != nil {
		return Result{}, err
	}
	defer lock.release()

	final, err := e.plan(newest)
	if err != nil {
		return Result{}, err
	}
	if final.file != first.file {
		return Result{}, fmt.Errorf("%s: %w", first.name, errChangedMeanwhile)
	}
	if final.startsWatch {
		if err := e.lockWatch(ctx, final); err != nil {
			return Result{}, err
		}
	}
	if err := e.keepDisplaced(final); err != nil {
		return Result{}, err
	}
	e.noteExported(final)
	if !final.hasWork() {
		return final.result(), nil
	}
	return e.apply(ctx, final)
}
