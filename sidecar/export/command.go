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

// commandError says that the command failed, and not the export itself.
type commandError struct {
	command string
	cause   error
}

func (e *commandError) Error() string { return fmt.Sprintf("--exec %q: %v", e.command, e.cause) }

// runCommand runs Exec. The end of ctx does not kill it at once, but after stopGrace.
func (e *exporter) runCommand(ctx context.Context) error {
	limited, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), e.ExecTimeout,
		fmt.Errorf("killed after %s, the limit that --exec-timeout sets", e.ExecTimeout))
	defer cancel()
	stopListening := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	defer stopListening()

	shell := exec.CommandContext(limited, "sh", "-c", e.Exec)
	shell.Stdout = e.ExecOutput
	shell.Stderr = e.ExecOutput
	// A daemon that the command starts keeps the output open for good, so do not wait for its end.
	shell.WaitDelay = time.Second
	if !e.Interactive {
		// In a process group of its own, the shell can be killed with all that it has
		// started. The price is that it cannot read from the terminal.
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
	return &commandError{command: e.Exec, cause: err}
}
