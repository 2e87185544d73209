package export

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

// stopGrace is how long a running command may go on once the export is told to
// stop. Most reloads end within it, and then need not be undone.
const stopGrace = 5 * time.Second

// execError says that the command failed, and not the export itself.
type execError struct {
	command string
	cause   error
}

func (e *execError) Error() string { return fmt.Sprintf("--exec %q: %v", e.command, e.cause) }

func (e *exporter) run(ctx context.Context) error {
	limited, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), e.ExecTimeout,
		fmt.Errorf("killed after %s, the limit that --exec-timeout sets", e.ExecTimeout))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()

	shell := exec.CommandContext(limited, "sh", "-c", e.Exec)
	shell.Stdout, shell.Stderr = e.ExecOutput, e.ExecOutput
	// A daemon that the command starts keeps the output open for good.
	shell.WaitDelay = time.Second
	if !e.Interactive {
		// In a process group of its own, all that it has started can be killed with it.
		shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	}
	err := shell.Run()
	switch {
	case shell.ProcessState != nil && shell.ProcessState.Success():
		return nil
	case errors.Is(limited.Err(), context.Canceled):
		err = errors.New("killed, since the export was interrupted")
	case limited.Err() != nil:
		err = context.Cause(limited)
	}
	return &execError{e.Exec, err}
}
