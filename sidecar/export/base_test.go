package export

import (
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACopyFollowsItsBaseAndKeepsWhatIsNotFromIt(t *testing.T) {
	config := configOf(t, "# one\n"+upstream("a", "exported-earlier")).withBase("base")
	write(t, "base", "# one\n"+upstream("a", "old"))
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	write(t, "base", "# two\n"+upstream("a", "old"))
	require.Error(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")))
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
	require.NoError(t, Once(t.Context(), config.withBase("base"), ringOf(t, "a", "new")))
	assert.ErrorContains(t, Once(t.Context(), config.withBase("base"), ringOf(t, "b", "new")), "leave out --base")
	require.NoError(t, Once(t.Context(), config, ringOf(t, "b", "new")))
	assert.Error(t, Once(t.Context(), config.withBase("base"), ringOf(t, "a", "newer")))
	assert.Equal(t, upstream("a", "new")+upstream("b", "new"), read(t, "out"))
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

	require.NoError(t, Once(t.Context(), config.withBase(fmt.Sprint("/dev/fd/", reader.Fd())), ringOf(t, "a", "new")))
	assert.Equal(t, "# base\n"+upstream("a", "new"), read(t, "out"))
	got, err := accessOf("out")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o644), got.mode)
}
