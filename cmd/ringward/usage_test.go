package main

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
)

func runLine(t *testing.T, args ...string) (status int, output string) {
	var out bytes.Buffer
	root := rootCommand()
	root.SetArgs(append([]string{}, args...))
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

func TestTimesAsOperatorsTypeThem(t *testing.T) {
	now := time.Date(2027, 3, 10, 15, 0, 0, 0, time.FixedZone("CET", 3600))
	for text, want := range map[string]string{
		"14:05":                     "03-10 13:05:00",
		"15:05":                     "03-09 14:05:00",
		"9:05:30":                   "03-10 08:05:30",
		"2:05 PM":                   "03-10 13:05:00",
		"14:05 UTC":                 "03-09 14:05:00",
		"yesterday 14:05":           "03-09 13:05:00",
		"today":                     "03-09 23:00:00",
		"10m ago":                   "03-10 13:50:00",
		"-1h30m":                    "03-10 12:30:00",
		"2 days ago":                "03-08 14:00:00",
		"1 hour 5 minutes ago":      "03-10 12:55:00",
		"2027-03-01":                "02-28 23:00:00",
		"2027-03-01 14:05:06 CET":   "03-01 13:05:06",
		"2027-03-01T14:05:06.5Z":    "03-01 14:05:06",
		"2027-03-01T14:05:06-05:00": "03-01 19:05:06",
	} {
		got, err := parseTime(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.UTC().Format("01-02 15:04:05"), text)
	}
	for _, text := range []string{"", "ago", "0", "25:00", "14:05 PST", "01/02/2027", "2027-03-11", "today 16:00", "2 months ago"} {
		_, err := parseTime(text, now)
		assert.Error(t, err, text)
	}
}

func TestTextNeverActsOnATerminal(t *testing.T) {
	const hostile = "é\x1b[2J\n\t\u009b\u202e\x7f\xff"
	assert.Equal(t, `é\x1b[2J\n\t\u009b\u202e\x7f\xff`, plain(hostile))
	var out bytes.Buffer
	require.NoError(t, printJSON(&out, hostile))
	assert.Equal(t, `"é\u001b[2J\n\t\u009b\u202e\u007f`, out.String()[:34])
}

func TestKeyLists(t *testing.T) {
	read := func(text string, raw bool) (keys []string, err error) {
		for key, err := range readKeys(strings.NewReader(text), raw) {
			if err != nil {
				return keys, err
			}
			keys = append(keys, key)
		}
		return keys, nil
	}
	for _, text := range []string{"a\nb c\n", "\ufeffa\r\n\r\n \r\nb c", "\xff\xfea\x00\n\x00b\x00 \x00c\x00"} {
		keys, err := read(text, false)
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b c"}, keys)
	}
	for _, text := range []string{"a\nb \n", "a\n\xe9\n", "a\nb\rc\n", "a\n\ufeffb\n", "a\n" + strings.Repeat("b", maxKey+1)} {
		_, err := read(text, false)
		assert.ErrorContains(t, err, "line 2")
	}
	keys, err := read("\ufeffa\r\n\n \xe9", true)
	require.NoError(t, err)
	assert.Equal(t, []string{"\ufeffa\r", "", " \xe9"}, keys)
}
