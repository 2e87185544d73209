package agent

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChildDiesWithAnAgentThatIsKilledWithItsWatchdog(t *testing.T) {
	t.Parallel()
	agent := exec.Command(os.Args[0], "agent")
	output, err := agent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, agent.Start())
	t.Cleanup(func() { _, _ = agent.Process.Kill(), agent.Wait() })
	var app, watchdog int
	_, err = fmt.Fscan(output, &app, &watchdog)
	require.NoError(t, err)

	// The agent is stopped first, so that neither sees the other die.
	require.NoError(t, agent.Process.Signal(syscall.SIGSTOP))
	_, err = syscall.Wait4(agent.Process.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(watchdog, syscall.SIGKILL))
	require.True(t, isRunning(strconv.Itoa(app)))
	require.NoError(t, agent.Process.Kill())
	(&fleet{t: t}).until("the application to die", func() bool { return !isRunning(strconv.Itoa(app)) })
}
