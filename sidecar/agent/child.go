package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// portWait is how long the application's port may stay taken, as by a child that
	// the last agent's watchdog is killing.
	portWait = 3 * time.Second
	// groupWait is how long the killed group is waited for. What is left after that is
	// a zombie or stuck in the kernel, and runs no more of its own code.
	groupWait = 250 * time.Millisecond
)

var errPastDeadline = errors.New("the application was killed, since it still held partitions as the lease was about to end")

// child is the application in a process group of its own, which its watchdog leads.
// The watchdog is reaped last, so the group's id cannot pass to another before the kill.
type child struct {
	app, watchdog *exec.Cmd
	toWatchdog    io.WriteCloser
	fromWatchdog  *bufio.Reader
	// deadline is the last that the watchdog was given, by sharedClock, or zero.
	deadline atomic.Int64
	// exited is closed once the application's first process has exited.
	exited chan struct{}
}

// startChild runs the command. The child's exit ends the session, and the session's end
// kills the child.
func (a *Agent) startChild(ctx context.Context, s *session) error {
	if err := awaitFreePort(ctx, a.appAddr); err != nil {
		return appFailure{err}
	}
	c := &child{exited: make(chan struct{})}
	if err := c.startWatchdog(a.config.Watchdog); err != nil {
		return appFailure{fmt.Errorf("cannot start the application's watchdog: %w", err)}
	}
	host, port, _ := net.SplitHostPort(a.appAddr)
	c.app = exec.Command(a.config.Command[0], a.config.Command[1:]...)
	c.app.Env = slices.Concat(a.config.Env, []string{
		"HOST=" + host, "PORT=" + port, "RINGWARD_AGENT_URL=" + a.LocalURL, "RINGWARD_NODE=" + a.config.Node.ID,
	})
	c.app.Stdout, c.app.Stderr = a.config.Stdout, a.config.Stderr
	c.app.WaitDelay = groupWait // its own children may keep its output open
	c.app.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: c.watchdog.Process.Pid}
	dieWithParent(c.app.SysProcAttr)
	if err := c.startApp(); err != nil {
		c.killGroup()
		_ = c.watchdog.Wait()
		return appFailure{fmt.Errorf("cannot start the application: %w", err)}
	}
	s.child = c
	s.log.Info("started the application", "pid", c.app.Process.Pid)

	s.tasks.Go(func() {
		<-c.exited
		s.fail(c.whyEnded(fmt.Errorf("the application has ended: %s", c.app.ProcessState)))
	})
	s.tasks.Go(func() {
		_, _ = io.Copy(io.Discard, c.fromWatchdog)
		s.fail(c.whyEnded(errors.New("the application's watchdog has ended")))
	})
	s.tasks.Go(func() {
		<-s.ctx.Done()
		c.kill()
		s.noteLetGo()
	})
	return nil
}

// startApp keeps the thread that starts the application until that exits. For
// dieWithParent, the parent is that thread, and not the whole process.
func (c *child) startApp() error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := c.app.Start()
		started <- err
		if err == nil {
			_ = c.app.Wait()
			close(c.exited)
		}
	}()
	return <-started
}

// awaitFreePort keeps the agent from taking another process for its child.
func awaitFreePort(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, portWait)
	defer cancel()
	for {
		listener, err := net.Listen("tcp", addr)
		if err == nil {
			return listener.Close()
		}
		if !sleep(ctx, startRetryPause) {
			return fmt.Errorf("the application could not listen at --app: %w: stop what has that port, or choose another", err)
		}
	}
}

// startWatchdog returns once the watchdog is watching.
func (c *child) startWatchdog(command []string) (err error) {
	c.watchdog = exec.Command(command[0], command[1:]...)
	c.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.toWatchdog, err = c.watchdog.StdinPipe()
	if err != nil {
		return err
	}
	output, err := c.watchdog.StdoutPipe()
	if err != nil {
		return err
	}
	if err := c.watchdog.Start(); err != nil {
		return err
	}
	c.fromWatchdog = bufio.NewReader(output)
	if line, _ := c.fromWatchdog.ReadString('\n'); line != watchdogGreeting {
		c.killGroup()
		return errors.Join(fmt.Errorf("it said %q", line), c.watchdog.Wait())
	}
	return nil
}

// setDeadline has the watchdog kill the group at that time, or never if it is zero.
func (c *child) setDeadline(at time.Time) error {
	var reading time.Duration
	if !at.IsZero() {
		// The shared clock is read first, so a pause between the two makes the deadline earlier.
		reading = sharedClock()
		reading += time.Until(at)
	}
	if _, err := fmt.Fprintln(c.toWatchdog, int64(reading)); err != nil {
		return c.whyEnded(fmt.Errorf("the application's watchdog cannot be reached: %w", err))
	}
	c.deadline.Store(int64(reading))
	return nil
}

// whyEnded returns the true cause of what may be a kill by the watchdog.
func (c *child) whyEnded(seen error) error {
	deadline := time.Duration(c.deadline.Load())
	if deadline != 0 && sharedClock() >= deadline {
		return errPastDeadline
	}
	return seen
}

func (c *child) killGroup() { _ = syscall.Kill(-c.watchdog.Process.Pid, syscall.SIGKILL) }

// kill returns once nothing in the group runs.
func (c *child) kill() {
	c.killGroup()
	_ = c.app.Process.Signal(os.Kill) // it may have left the group
	<-c.exited
	_ = c.watchdog.Wait()

	group := -c.watchdog.Process.Pid
	for end := time.Now().Add(groupWait); syscall.Kill(group, 0) == nil && time.Now().Before(end); {
		// As a container's first process, the agent inherits the group's orphans.
		if reaped, _ := syscall.Wait4(group, nil, syscall.WNOHANG, nil); reaped <= 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

// stopChild asks a child to exit, and gives it a while. The session's end kills what is left.
func (s *session) stopChild() {
	if s.child == nil {
		return
	}
	// The process, not its group: only it knows in which order its own children should stop.
	_ = s.child.app.Process.Signal(syscall.SIGTERM)
	select {
	case <-s.child.exited:
	case <-time.After(childStopTimeout):
		s.log.Warn("killing the application, which has not exited after SIGTERM", "after", childStopTimeout)
	}
}
