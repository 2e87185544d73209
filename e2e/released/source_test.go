//go:build unix

package released_test

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// userModule is outside Ringward's, so its code can import no internal package.
const userModule = "user.test/program"

var goBlock = regexp.MustCompile("(?ms)^ *```go$(.*?)^ *```")

func TestGoFromTheReleasedDocsCompiles(t *testing.T) {
	t.Parallel()
	tree := releasedTree(t)
	sources := releasedPrograms(t, tree)
	requireEveryQuoteIn(t, tree, sources)
	sources["names/names.go"] = read(t, os.DirFS("testdata"), "names.go")

	// The module starts as a copy of today's, to have the same versions of all else.
	today, err := filepath.Abs(treeRoot)
	require.NoError(t, err)
	sources["go.mod"], sources["go.sum"] = read(t, os.DirFS(today), "go.mod"), read(t, os.DirFS(today), "go.sum")
	dir := t.TempDir()
	for name, text := range sources {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	_, err = output(dir, "go", "mod", "edit", "-module", userModule, "-require", module+"@v0.0.0", "-replace", module+"="+today)
	require.NoError(t, err)
	compiled, err := output(dir, "go", "list", "-buildvcs=false", "-export", "./...") // compiles, and links nothing
	require.NoError(t, err)
	require.Contains(t, compiled, userModule+"/examples/kv/cmd/kv")
}

// releasedPrograms returns, by file name, the Go that a user of the release may
// have: copies of its examples, and of the example tests that its docs quote.
func releasedPrograms(t *testing.T, tree fs.FS) map[string]string {
	sources := map[string]string{}
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		isExample := strings.HasPrefix(name, "examples/") && path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go")
		if isExample {
			sources[name] = strings.ReplaceAll(read(t, tree, name), `"`+module+"/examples/", `"`+userModule+"/examples/")
		}
		// These go on importing Ringward's own examples, as the recipes do. For the one
		// that is retired, they take the changelog's upgrade step and import a copy.
		if path.Base(name) == "example_test.go" {
			const retired = `/examples/memcache"`
			sources[path.Join("quoted", path.Dir(name), "example.go")] = strings.ReplaceAll(read(t, tree, name), module+retired, userModule+retired)
		}
		return err
	}))
	return sources
}

// requireEveryQuoteIn makes sure that compiling the sources compiles every block
// of Go in the released docs.
func requireEveryQuoteIn(t *testing.T, tree fs.FS, sources map[string]string) {
	var code string
	for _, text := range sources {
		code += words(text) + "\n"
	}
	pages, err := fs.Glob(tree, "docs/*.md")
	require.NoError(t, err)
	quotes := 0
	for _, page := range append(pages, "README.md") {
		for _, block := range goBlock.FindAllStringSubmatch(read(t, tree, page), -1) {
			quotes++
			assert.True(t, strings.Contains(code, words(block[1])), "%s quotes Go that is not compiled here:%s", page, block[1])
		}
	}
	require.NotZero(t, quotes)
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func read(t *testing.T, tree fs.FS, name string) string {
	text, err := fs.ReadFile(tree, name)
	require.NoError(t, err)
	return string(text)
}
