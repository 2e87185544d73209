//go:build unix

// Package tutorial_test runs the commands of docs/tutorial.md in one shell, as a
// reader would, and compares what they print with what the page shows.
package tutorial_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
)

const (
	treeRoot = "../.."
	// coordinatorAddr is the default, which the page's commands rely on without naming it.
	coordinatorAddr = "127.0.0.1:7400"
	// patience is how long a step is repeated before the test fails.
	patience = time.Minute
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```")
	loopbackAddr = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	// varying matches what differs from run to run: times, durations and epoch numbers.
	varying = regexp.MustCompile(`since .*|after \S+s:|epoch \d+`)
)

func TestTutorialPrintsWhatItShows(t *testing.T) {
	text, err := os.ReadFile(treeRoot + "/docs/tutorial.md")
	require.NoError(t, err)
	page, addrs := withFreeAddrs(t, string(text))
	sh := startShell(t, treeRoot,
		"RINGWARD_LISTEN="+addrs[coordinatorAddr],
		"RINGWARD_SERVER=http://"+addrs[coordinatorAddr])

	compared := 0
	for _, step := range stepsOf(t, page) {
		printed := sh.run(step.commands)
		deadline := time.Now().Add(patience)
		for step.repeats() && !step.matches(printed) && time.Now().Before(deadline) {
			time.Sleep(100 * time.Millisecond)
			printed = sh.run(step.commands)
		}
		require.True(t, step.matches(printed), "%s\nprinted:\n%s\nbut the page shows:\n%s", step.commands, printed, step.shown)
		compared += len(stableLines(step.shown))
	}
	require.NotZero(t, compared)
}

// withFreeAddrs puts a free address in place of each one on the page. It returns
// the new page, and the new addresses by the old.
func withFreeAddrs(t *testing.T, page string) (string, map[string]string) {
	addrs := map[string]string{coordinatorAddr: addrtest.Free(t)}
	page = loopbackAddr.ReplaceAllStringFunc(page, func(addr string) string {
		if addrs[addr] == "" {
			addrs[addr] = addrtest.Free(t)
		}
		return addrs[addr]
	})
	return page, addrs
}

// step is a block of commands, with the block of output that follows it, if any.
type step struct {
	commands string
	shown    string
}

func stepsOf(t *testing.T, page string) []step {
	var steps []step
	for _, block := range fencedBlock.FindAllStringSubmatch(strings.ReplaceAll(page, "\r\n", "\n"), -1) {
		language, body := block[1], block[2]
		if language == "sh" {
			steps = append(steps, step{commands: body})
			continue
		}
		require.NotEmpty(t, steps, "the page shows output before any command")
		steps[len(steps)-1].shown += body
	}
	return steps
}

// repeats reports whether the page tells its reader to repeat the step until it
// shows the output. Every other step must work the first time.
func (s step) repeats() bool { return strings.HasPrefix(s.commands, "ringward status") }

// matches reports whether every line that the page shows was printed, in that order.
func (s step) matches(printed string) bool {
	rest := stableLines(printed)
	for _, line := range stableLines(s.shown) {
		at := slices.Index(rest, line)
		if at < 0 {
			return false
		}
		rest = rest[at+1:]
	}
	return true
}

// stableLines returns the lines of some output without what may differ between
// two runs. That includes the width of columns, which follows the addresses.
func stableLines(output string) []string {
	var lines []string
	for line := range strings.Lines(output) {
		line = strings.Join(strings.Fields(varying.ReplaceAllString(line, "*")), " ")
		if line != "" && line != "..." {
			lines = append(lines, line)
		}
	}
	return lines
}
