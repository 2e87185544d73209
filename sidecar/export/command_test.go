package export

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARejectedFileIsPutBackByteForByte(t *testing.T) {
	old := "\ufeff" + strings.ReplaceAll(upstream("a", "old"), "\n", " # mine\r\n")
	config := configOf(t, old)
	assert.ErrorContains(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")), "the last good out is put back")
	assert.Equal(t, old, read(t, "out"))
}

func TestARejectedNewFileIsRemoved(t *testing.T) {
	config := configOf(t, "")
	config.Output = "new"
	config.Options.Key = "$uri"
	assert.ErrorContains(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")), "removed again")
	assert.NoFileExists(t, "new")
	require.NoError(t, Once(t.Context(), config.withExec("true"), ringOf(t, "a", "new")))
	assert.Equal(t, upstream("a", "new"), read(t, "new"))
}

func TestAnEditDuringTheCommandIsKept(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	assert.ErrorContains(t, Once(t.Context(), config.withExec("echo '# mine' >>out; false"), ringOf(t, "a", "new")), "was edited")
	assert.Error(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")), "the command is still due")
	assert.Contains(t, read(t, "out"), "# mine")
}

func TestAHangingCommandIsKilledWithItsChildren(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	output, input, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	config.ExecTimeout = 200 * time.Millisecond
	config.ExecOutput = input
	assert.ErrorContains(t, Once(t.Context(), config.withExec("sleep 100 & wait"), ringOf(t, "a", "new")), "killed after 200ms")
	assert.Equal(t, upstream("a", "old"), read(t, "out"))

	input.Close()
	require.NoError(t, output.SetReadDeadline(time.Now().Add(30*time.Second)))
	_, err = io.ReadAll(output)
	assert.NoError(t, err, "a child still has the pipe open")
}

func TestAnInterruptLetsTheCommandFinish(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	namedPipe(t, "started")
	namedPipe(t, "go-on")
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	newest := ringOf(t, "a", "new")
	go func() { ended <- Once(ctx, config.withExec("echo >started; cat go-on"), newest) }()
	read(t, "started")
	interrupt()
	write(t, "go-on", "")
	assert.NoError(t, <-ended)
}
