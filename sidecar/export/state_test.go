package export

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACommandThatFailedStaysDueWhenTheRingGoesBack(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	require.Error(t, Once(t.Context(), config.withExec("cp out loaded; false"), ringOf(t, "a", "new")))
	require.NoError(t, Once(t.Context(), config.withExec("cp out loaded"), ringOf(t, "a", "old")))
	assert.Equal(t, upstream("a", "old"), read(t, "loaded"))
	assert.NoError(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "old")), "nothing is due")
	assert.NoFileExists(t, ".out"+stateSuffix)
}

func TestAStoredStateOfFormat1IsRead(t *testing.T) {
	config := configOf(t, upstream("a", "new")).withExec("false")
	write(t, ".out"+stateSuffix, `{"format":1,"pools":{"a":{"exec_due":true}},`+
		`"undo":{"last_good":{"exists":true,"text":"IyBnb29k"},"written":"`+digest([]byte(upstream("a", "new")))+`"}}`)
	require.Error(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	assert.Equal(t, "# good", read(t, "out"))

	write(t, "out", upstream("a", "old"))
	for text, want := range map[string]string{"{": "damaged", `{"format":2}`: "format 2"} {
		write(t, ".out"+stateSuffix, text)
		assert.ErrorContains(t, Once(t.Context(), config, ringOf(t, "a", "new")), want)
	}
}

// crashBeforeExec leaves what an export leaves that dies between its write and its command.
func crashBeforeExec(t *testing.T, config Config, newest Source) {
	t.Helper()
	require.NoError(t, Once(t.Context(), config.withExec("mkdir crash; cp .*"+stateSuffix+" crash"), newest))
	name := filepath.Base(hiddenPath(config.Output, stateSuffix))
	require.NoError(t, os.Rename("crash/"+name, name))
	require.NoError(t, os.Remove("crash"))
}

func TestTheCommandForANewFileIsStillDueAfterACrash(t *testing.T) {
	for _, block := range []string{"http", "stream"} {
		config := configOf(t, "")
		write(t, "nginx.conf", block+" { include out; }")
		config.Options.Key = "$uri"
		crashBeforeExec(t, config, ringOf(t, "a", "new:1"))
		require.NoError(t, Once(t.Context(), config.withExec("cp out loaded"), ringOf(t, "a", "new:1")))
		assert.FileExists(t, "loaded", block)
	}
}

func TestACopyThatIsPutBackAfterACrashStillCountsAsACopy(t *testing.T) {
	config := configOf(t, "").withBase("base")
	write(t, "base", "# one\n"+upstream("a", "old"))
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	write(t, "base", "# two\n"+upstream("a", "old"))
	crashBeforeExec(t, config, ringOf(t, "a", "new"))
	require.ErrorContains(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")), "put back")
	assert.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
}

func TestTheStateKeepsNoConfigTextOnceTheFileIsPutBack(t *testing.T) {
	config := configOf(t, upstream("a", "old"))
	require.Error(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")))
	assert.NotContains(t, read(t, ".out"+stateSuffix), "last_good")
}
