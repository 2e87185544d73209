package kv_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheGuideQuotesTheExamples(t *testing.T) {
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	var source string
	for _, pattern := range []string{"*.go", "../counter/*.go"} {
		files, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			source += words(text)
		}
	}
	guide, err := os.ReadFile("../../docs/sharding.md")
	require.NoError(t, err)
	snippets := regexp.MustCompile("(?s)```go\\s(.*?)```").FindAllSubmatch(guide, -1)
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		require.True(t, strings.Contains(source, words(snippet[1])), "not in the examples:\n%s", snippet[1])
	}
}
