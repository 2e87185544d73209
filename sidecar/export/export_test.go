package export

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
)

func upstream(name string, servers ...string) string {
	return fmt.Sprintf("upstream %s {\n    hash $uri consistent;\n    server %s;\n}\n", name, strings.Join(servers, ";\n    server "))
}

func ringOf(t *testing.T, name string, servers ...string) Source {
	t.Helper()
	fleet, err := adopt.Import(adopt.Nginx, strings.NewReader(upstream(name, servers...)), "")
	require.NoError(t, err)
	return func() (*ring.Ring, error) { return fleet.Ring(name, "uid", time.Time{}) }
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// configOf exports to a file with that text, in a directory that becomes the current one.
func configOf(t *testing.T, text string) Config {
	t.Helper()
	t.Chdir(t.TempDir())
	write(t, "out", text)
	return Config{To: adopt.Nginx, Output: "out"}
}

func (c Config) running(command string) Config {
	c.Exec = command
	return c
}

func (c Config) from(base string) Config {
	c.Options.Base = base
	return c
}

func pipe(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, syscall.Mkfifo(name, 0o600))
}

func TestARejectedFileIsPutBackByteForByte(t *testing.T) {
	old := "\ufeff" + strings.ReplaceAll(upstream("a", "old"), "\n", " # mine\r\n")
	config := configOf(t, old)
	assert.ErrorContains(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")), "the last good out is put back")
	assert.Equal(t, old, read(t, "out"))
}

func TestARejectedNewFileIsRemoved(t *testing.T) {
	config := configOf(t, "")
	config.Output, config.Options.Key = "new", "$uri"
	assert.ErrorContains(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")), "removed again")
	assert.NoFileExists(t, "new")
	require.NoError(t, Once(t.Context(), config.running("true"), ringOf(t, "a", "new")))
	assert.Equal(t, upstream("a", "new"), read(t, "new"))
}

func TestACommandThatFailedStaysDueWhenTheRingGoesBack(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	require.Error(t, Once(t.Context(), config.running("cp out loaded; false"), ringOf(t, "a", "new")))
	require.NoError(t, Once(t.Context(), config.running("cp out loaded"), ringOf(t, "a", "old")))
	assert.Equal(t, upstream("a", "old"), read(t, "loaded"))
	assert.NoError(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "old")), "nothing is due")
	assert.NoFileExists(t, ".out"+recordSuffix)
}

func TestAnEditDuringTheCommandIsKept(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	assert.ErrorContains(t, Once(t.Context(), config.running("echo '# mine' >>out; false"), ringOf(t, "a", "new")), "was edited")
	assert.Error(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")), "the command is still due")
	assert.Contains(t, read(t, "out"), "# mine")
}

func TestAnEditBetweenTheReadAndTheWriteIsKept(t *testing.T) {
	e := newExporter(configOf(t, upstream("a", "old")))
	planned, err := e.plan(ringOf(t, "a", "new"))
	require.NoError(t, err)
	write(t, "out", "# mine")
	_, err = e.apply(t.Context(), planned)
	assert.ErrorIs(t, err, errChangedMeanwhile)
	assert.Equal(t, "# mine", read(t, "out"))
}

func TestAHangingCommandIsKilledWithItsChildren(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	output, input, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	config.ExecTimeout, config.ExecOutput = 200*time.Millisecond, input
	assert.ErrorContains(t, Once(t.Context(), config.running("sleep 100 & wait"), ringOf(t, "a", "new")), "killed after 200ms")
	assert.Equal(t, upstream("a", "old"), read(t, "out"))

	input.Close()
	require.NoError(t, output.SetReadDeadline(time.Now().Add(30*time.Second)))
	_, err = io.ReadAll(output)
	assert.NoError(t, err, "a child still has the pipe open")
}

func TestAnInterruptLetsTheCommandFinish(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	pipe(t, "started")
	pipe(t, "go-on")
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	newest := ringOf(t, "a", "new")
	go func() { ended <- Once(ctx, config.running("echo >started; cat go-on"), newest) }()
	read(t, "started")
	interrupt()
	write(t, "go-on", "")
	assert.NoError(t, <-ended)
}

func TestPuttingBackLosesNoOtherExport(t *testing.T) {
	config := configOf(t, upstream("a", "old")+upstream("b", "old"))
	pipe(t, "started")
	pipe(t, "go-on")
	a, b, first, second := ringOf(t, "a", "rejected"), ringOf(t, "b", "new"), make(chan error), make(chan error)
	go func() { first <- Once(t.Context(), config.running("echo >started; cat go-on; false"), a) }()
	read(t, "started")

	waiting, other := make(chan string, 1), config.running("cp out loaded")
	other.Notify = func(sentence string) { waiting <- sentence }
	go func() { second <- Once(t.Context(), other, b) }()
	select {
	case <-waiting:
		write(t, "go-on", "")
	case <-second:
		write(t, "go-on", "")
		t.Fatal("the second export did not wait for the first")
	}
	require.Error(t, <-first)
	require.NoError(t, <-second)
	assert.Equal(t, upstream("a", "old")+upstream("b", "new"), read(t, "out"))
	assert.Equal(t, read(t, "out"), read(t, "loaded"))
}

func TestACopyFollowsItsBaseAndKeepsWhatIsNotFromIt(t *testing.T) {
	config := configOf(t, "# one\n"+upstream("a", "exported-earlier")).from("base")
	write(t, "base", "# one\n"+upstream("a", "old"))
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	write(t, "base", "# two\n"+upstream("a", "old"))
	require.Error(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")))
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	assert.Equal(t, "# two\n"+upstream("a", "new"), read(t, "out"))

	for _, mine := range []string{read(t, "out") + "# mine\n", "not a config", upstream("b", "old")} {
		write(t, "out", mine)
		assert.ErrorContains(t, Once(t.Context(), config, ringOf(t, "a", "new")), "did not come from base")
		assert.Equal(t, mine, read(t, "out"))
	}
}

func TestTwoCopiesOfOneBaseDoNotUndoEachOther(t *testing.T) {
	config := configOf(t, "")
	write(t, "base", upstream("a", "old")+upstream("b", "old"))
	require.NoError(t, Once(t.Context(), config.from("base"), ringOf(t, "a", "new")))
	assert.ErrorContains(t, Once(t.Context(), config.from("base"), ringOf(t, "b", "new")), "leave out --base")
	require.NoError(t, Once(t.Context(), config, ringOf(t, "b", "new")))
	assert.Error(t, Once(t.Context(), config.from("base"), ringOf(t, "a", "newer")))
	assert.Equal(t, upstream("a", "new")+upstream("b", "new"), read(t, "out"))
}

func TestACopyIsNoMorePublicThanItsBase(t *testing.T) {
	const absent = 0
	for _, c := range []struct{ base, before, after fs.FileMode }{
		{0o600, absent, 0o600}, {0o660, absent, 0o640}, {0o600, 0o644, 0o600}, {0o600, 0o640, 0o640}, {0o644, 0o600, 0o600},
	} {
		config := configOf(t, upstream("a", "old")).from("base")
		write(t, "base", upstream("a", "old"))
		require.NoError(t, os.Chmod("base", c.base))
		require.NoError(t, os.Chmod("out", c.before))
		if c.before == absent {
			require.NoError(t, os.Remove("out"))
		}
		require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "old")))
		for _, path := range []string{"out", ".out" + recordSuffix} {
			got, err := accessOf(path)
			require.NoError(t, err)
			assert.Equal(t, c.after, got.mode, "%s, %v", path, c)
		}
	}
}

func TestTheOwnerIsKept(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can give a file away")
	}
	config := configOf(t, upstream("a", "old"))
	require.NoError(t, os.Chown("out", 1234, 5678))
	require.NoError(t, os.Chmod("out", 0o640))
	require.Error(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")))
	config.Output = "copy"
	require.NoError(t, Once(t.Context(), config.from("out"), ringOf(t, "a", "new")))
	for _, path := range []string{"out", "copy"} {
		got, err := accessOf(path)
		require.NoError(t, err)
		assert.Equal(t, access{0o640, &owner{1234, 5678}}, got, path)
	}
}

func TestALinkToNoFileYetStaysALink(t *testing.T) {
	config := configOf(t, "")
	require.NoError(t, os.Mkdir("enabled", 0o700))
	require.NoError(t, os.Symlink("../available", "enabled/app"))
	config.Output, config.Options.Key = "enabled/app", "$uri"
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	assert.Equal(t, upstream("a", "new"), read(t, "available"))
	assert.True(t, adopt.SameFile("available", "enabled/app"))
}

func TestARefusedOrCurrentExportLeavesNoTrace(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	require.Error(t, Once(t.Context(), config, ringOf(t, "b", "new")))
	require.NoError(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "old")))
	names, err := filepath.Glob("*")
	require.NoError(t, err)
	assert.Equal(t, []string{"out"}, names)
}

func TestALargerConfigIsNeverReplacedByALoneUpstream(t *testing.T) {
	for text, want := range map[string]error{upstream("a", "old"): nil, "# more\n" + upstream("a", "old"): errGone} {
		config := configOf(t, text)
		config.Options.Key = "$uri"
		e := newExporter(config)
		_, err := e.export(t.Context(), ringOf(t, "a", "old"))
		require.NoError(t, err)
		write(t, "out", "")
		_, err = e.export(t.Context(), ringOf(t, "a", "new"))
		assert.ErrorIs(t, err, want)
		assert.Equal(t, want != nil, read(t, "out") == "")
	}
}

func TestAStoredRecordOfFormat1IsRead(t *testing.T) {
	config := configOf(t, upstream("a", "new")).running("false")
	write(t, ".out"+recordSuffix, `{"format":1,"pools":{"a":{"exec_due":true}},`+
		`"undo":{"last_good":{"exists":true,"text":"IyBnb29k"},"written":"`+digest([]byte(upstream("a", "new")))+`"}}`)
	require.Error(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	assert.Equal(t, "# good", read(t, "out"))

	write(t, "out", upstream("a", "old"))
	for text, want := range map[string]string{"{": "damaged", `{"format":2}`: "format 2"} {
		write(t, ".out"+recordSuffix, text)
		assert.ErrorContains(t, Once(t.Context(), config, ringOf(t, "a", "new")), want)
	}
}

func TestTwemproxyIsNotRestartedForAnEditOfAnotherPool(t *testing.T) {
	const pools = "a:\n  hash: md5\n  distribution: ketama\n  servers:\n  - a:1:1\n\nother:\n    timeout:   400\n"
	fleet, err := adopt.Import(adopt.Twemproxy, strings.NewReader(pools), "a")
	require.NoError(t, err)
	config := configOf(t, pools).running("false")
	config.To = adopt.Twemproxy
	require.NoError(t, Once(t.Context(), config, func() (*ring.Ring, error) { return fleet.Ring("a", "uid", time.Time{}) }))
	assert.Equal(t, pools, read(t, "out"))
}

// crashBeforeExec leaves what an export leaves that dies between its write and its command.
func crashBeforeExec(t *testing.T, config Config, newest Source) {
	t.Helper()
	require.NoError(t, Once(t.Context(), config.running("mkdir crash; cp .*"+recordSuffix+" crash"), newest))
	name := filepath.Base(beside(config.Output, recordSuffix))
	require.NoError(t, os.Rename("crash/"+name, name))
	require.NoError(t, os.Remove("crash"))
}

func TestTheCommandForANewFileIsStillDueAfterACrash(t *testing.T) {
	for _, block := range []string{"http", "stream"} {
		config := configOf(t, "")
		write(t, "nginx.conf", block+" { include out; }")
		config.Options.Key = "$uri"
		crashBeforeExec(t, config, ringOf(t, "a", "new:1"))
		require.NoError(t, Once(t.Context(), config.running("cp out loaded"), ringOf(t, "a", "new:1")))
		assert.FileExists(t, "loaded", block)
	}
}

func TestACopyThatIsPutBackAfterACrashStillCountsAsACopy(t *testing.T) {
	config := configOf(t, "").from("base")
	write(t, "base", "# one\n"+upstream("a", "old"))
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	write(t, "base", "# two\n"+upstream("a", "old"))
	crashBeforeExec(t, config, ringOf(t, "a", "new"))
	require.ErrorContains(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")), "put back")
	assert.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
}

func TestTheRecordKeepsNoConfigTextOnceTheFileIsPutBack(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	require.Error(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")))
	assert.NotContains(t, read(t, ".out"+recordSuffix), "last_good")
}

func TestAFileThatMayYetBePutBackIsNotCalledCurrent(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	pipe(t, "started")
	pipe(t, "go-on")
	newest, first := ringOf(t, "a", "new"), make(chan error)
	go func() { first <- Once(t.Context(), config.running("echo >started; cat go-on; false"), newest) }()
	read(t, "started")

	waited, second := false, config
	second.Notify = func(string) {
		waited = true
		write(t, "go-on", "")
	}
	require.NoError(t, Once(t.Context(), second, newest))
	if !waited {
		write(t, "go-on", "")
	}
	require.Error(t, <-first)
	assert.Equal(t, upstream("a", "new"), read(t, "out"))
}

func TestABaseMayBeAPipe(t *testing.T) {
	config := configOf(t, "# base\n"+upstream("a", "old"))
	require.NoError(t, os.Chmod("out", 0o644))
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	_, err = writer.WriteString("# base\n" + upstream("a", "template"))
	require.NoError(t, err)
	writer.Close()

	require.NoError(t, Once(t.Context(), config.from(fmt.Sprint("/dev/fd/", reader.Fd())), ringOf(t, "a", "new")))
	assert.Equal(t, "# base\n"+upstream("a", "new"), read(t, "out"))
	got, err := accessOf("out")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o644), got.mode)
}

func TestACommentInACurrentUpstreamIsKept(t *testing.T) {
	text := strings.Replace(upstream("a", "old"), "    server old;", "\tserver old; # in rack 4", 1)
	config := configOf(t, text).running("false")
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "old")))
	assert.Equal(t, text, read(t, "out"))
}

func TestCommentsAroundATwemproxyServerListAreKept(t *testing.T) {
	fleet, err := adopt.Import(adopt.Twemproxy, strings.NewReader("a:\n  servers:\n  - new:1:1\n"), "a")
	require.NoError(t, err)
	for _, text := range []string{
		"a:\n  # mine\n  servers:\n  - a:1:1\n",
		"a:\n  servers: # mine\n  - a:1:1\n",
		"a:\n  servers:\n  - a:1:1\n  # mine\n",
		"a:\n  servers:\n    - a:1:1\n  # mine\n",
		"a:\n  servers:\n  - a:1:1\n# mine\n",
		"a:\n  servers:\n  - a:1:1\n\n# mine\n",
		"a:\n  servers:\n  - a:1:1\n# mine\n\nb:\n  timeout: 1\n",
		"a:\n  servers:\n   - a:1:1\n\n#b:\n#  mine: 1\n\nb:\n  timeout: 1\n",
		"a:\n  servers:\n  - a:1:1\n  # mine\n\n  timeout: 1\n",
		"a:\n  servers:\n  - a:1:1\n  # mine\n  timeout: 1\n",
		"a:\n  hash: md5\n  # mine\n\n  servers:\n  - a:1:1\n",
	} {
		config := configOf(t, text)
		config.To = adopt.Twemproxy
		require.NoError(t, Once(t.Context(), config, func() (*ring.Ring, error) { return fleet.Ring("a", "uid", time.Time{}) }))
		assert.Contains(t, read(t, "out"), "mine", "%q", text)
	}
}

const otherUser, otherGroup, proxyGroup = 1234, 1234, 5678

// becomeOtherUser gives up root for the rest of the test, and owns the current directory.
func becomeOtherUser(t *testing.T) {
	t.Helper()
	require.NoError(t, os.Chown(".", otherUser, otherGroup))
	require.NoError(t, syscall.Setegid(otherGroup))
	require.NoError(t, syscall.Seteuid(otherUser))
	t.Cleanup(func() {
		require.NoError(t, syscall.Seteuid(0))
		require.NoError(t, syscall.Setegid(0))
	})
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("only root can give files away and act as another user")
	}
}

func TestAnExportByRootDoesNotLockOutTheFilesOwner(t *testing.T) {
	needRoot(t)
	config := configOf(t, upstream("a", "old"))
	require.NoError(t, os.Chown("out", otherUser, otherGroup))
	defer syscall.Umask(syscall.Umask(0o077))
	require.Error(t, Once(t.Context(), config.running("false"), ringOf(t, "a", "new")))

	becomeOtherUser(t)
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	assert.Equal(t, upstream("a", "new"), read(t, "out"))
}

func TestLosingTheGroupThatCouldReadTheFileIsSaid(t *testing.T) {
	needRoot(t)
	config := configOf(t, upstream("a", "old"))
	require.NoError(t, os.Chown("out", otherUser, proxyGroup))
	require.NoError(t, os.Chmod("out", 0o640))
	var said string
	config.Notify = func(sentence string) { said += sentence }

	becomeOtherUser(t)
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	got, err := accessOf("out")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), got.mode, "the user's own group must not gain what the proxy's had")
	assert.Contains(t, said, "1234:5678")
}
