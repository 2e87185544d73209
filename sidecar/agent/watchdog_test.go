package agent

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheWatchdogKillsItsGroupWithoutTheAgent(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*child) error{
		"the agent is paused": func(c *child) error { return c.setDeadline(time.Now().Add(50 * time.Millisecond)) },
		"the agent is dead":   func(c *child) error { return c.toWatchdog.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			c := &child{}
			require.NoError(t, c.startWatchdog([]string{os.Args[0], "watchdog"}))
			defer c.watchdog.Wait() //nolint:errcheck // it ends by SIGKILL
			defer c.killGroup()
			app := exec.Command("sleep", "30")
			app.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: c.watchdog.Process.Pid}
			require.NoError(t, app.Start())
			require.NoError(t, c.setDeadline(time.Now().Add(time.Hour)))
			require.True(t, isRunning(strconv.Itoa(app.Process.Pid)))

			require.NoError(t, fault(c))
			require.EqualError(t, app.Wait(), "signal: killed")
		})
	}
}
