package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/ringward/ringward/internal/addrtest"
)

// runLine runs a command line in this process, and returns all that it printed.
func runLine(t *testing.T, args ...string) (status int, printed string) {
	var out bytes.Buffer
	root := rootCommand()
	root.SetArgs(append([]string{}, args...)) // with nil, cobra would read os.Args
	root.SetIn(strings.NewReader(""))
	root.SetOut(&out)
	root.SetErr(&out)
	return execute(t.Context(), root), out.String()
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	t.Setenv("RINGWARD_SERVER", "http://"+addrtest.Free(t))
	for line, want := range map[string]string{
		"":                                "Usage:",
		"jion":                            "did you mean join?",
		"ring":                            "Usage:",
		"ring drop a":                     `unknown command "drop"`,
		"help nothing":                    `unknown command "nothing"`,
		"completion csh":                  `unknown command "csh"`,
		"ring create":                     "RING is missing",
		"ring create a b":                 `unexpected argument "b"`,
		"ring create A/b":                 "A/b",
		"ring create a --replicas 0":      "above zero",
		"ring create a --handoff x":       "choose shared, exclusive or timed",
		"ring set a":                      "name a setting",
		"join a":                          "ID=ADDR is missing",
		"join a n1":                       "is not ID=ADDR",
		"join a n=1=h:1":                  "--addr",
		"join a n=h:1 n=h:2":              "named twice",
		"join a n m --addr h:1":           "one node at a time",
		"join a n=h:1 --weight NaN":       "above 0",
		"update a n":                      "say what to change",
		"update a n --up --down":          "none of the others",
		"rollback a yesterday":            "EPOCH must be a number",
		"lookup a k --at noon":            "such as 14:05",
		"lookup a --history":              "exactly one KEY",
		"import a file":                   `"from" not set`,
		"export a --to redis":             "choose nginx or twemproxy",
		"export a --to nginx --watch":     "need --output",
		"status a --server localhost:700": "is not a URL",
		"status a --token secret":         "unknown flag",
	} {
		status, output := runLine(t, strings.Fields(line)...)
		assert.Equal(t, exitUsage, status, line)
		assert.Contains(t, output, want, line)
	}

	status, output := runLine(t, "status", "a")
	assert.Equal(t, exitFailed, status)
	assert.Contains(t, output, "Start a coordinator with 'ringward serve'")
}

func TestEveryCommandHasHelpAndRefusesUnknownFlags(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		path := strings.Fields(cmd.CommandPath())[1:]
		status, _ := runLine(t, append(path, "--help")...)
		assert.Equal(t, exitDone, status, path)
		status, _ = runLine(t, append(path, "--no-such-flag")...)
		assert.Equal(t, exitUsage, status, path)
		if cmd.Flags().Lookup("dry-run") != nil {
			assert.Contains(t, cmd.Example, cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
}
