package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const watchdogGreeting = "watching\n"

// Watch is the whole of the watchdog, a process that leads the application's process
// group. It does what an agent cannot do when it is dead or paused: it kills the group,
// itself included, when its input ends or a deadline passes.
//
// Each line of its input is a new deadline, as a reading of sharedClock, or 0 for none.
func Watch() error {
	// Started by hand, it would kill its shell's job.
	input, err := os.Stdin.Stat()
	if err != nil || input.Mode()&os.ModeNamedPipe == 0 || syscall.Getpgrp() != os.Getpid() {
		return errors.New("only ringward agent runs the watchdog")
	}
	// These are meant for the application, or come from the terminal that it uses.
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	if _, err := io.WriteString(os.Stdout, watchdogGreeting); err != nil {
		return err
	}

	killGroup := func() { _ = syscall.Kill(0, syscall.SIGKILL) }
	timer := time.AfterFunc(time.Hour, killGroup)
	timer.Stop()
	for {
		var deadline int64
		if _, err := fmt.Fscanln(os.Stdin, &deadline); err != nil {
			killGroup()
			return err
		}
		timer.Stop()
		if deadline != 0 {
			timer.Reset(time.Duration(deadline) - sharedClock())
		}
	}
}

// sharedClock is a monotonic clock that reads the same in every process of the machine.
func sharedClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}
