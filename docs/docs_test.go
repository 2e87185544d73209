// Package docs tests the manual against the tree: its Go is quoted from code
// that compiles, and its links lead somewhere. It never follows a URL.
package docs

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	tree = os.DirFS("..")

	fenced      = regexp.MustCompile("(?ms)^ *```(\\w*)$(.*?)^ *```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestGoIsQuotedFromCodeThatCompiles(t *testing.T) {
	var sources []string
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".git" && entry.IsDir() { // in a worktree it is a file
			return fs.SkipDir
		}
		if path.Ext(name) == ".go" {
			sources = append(sources, words(read(t, name)))
		}
		return err
	}))
	code, quotes := strings.Join(sources, "\n"), 0
	for _, page := range pages(t) {
		for _, block := range fenced.FindAllStringSubmatch(read(t, page), -1) {
			if block[1] == "go" {
				quotes++
				assert.True(t, strings.Contains(code, words(block[2])), "%s has Go that no Go file has:%s", page, block[2])
			}
		}
	}
	require.NotZero(t, quotes)
}

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	links := 0
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(prose(t, page), ""), -1) {
			to, err := url.Parse(match[1])
			require.NoError(t, err, page)
			if to.IsAbs() {
				continue
			}
			links++
			target := page
			if to.Path != "" {
				target = path.Join(path.Dir(page), to.Path)
			}
			_, err = fs.Stat(tree, target)
			if assert.NoError(t, err, "%s links to %s", page, to) && to.Fragment != "" {
				assert.Contains(t, anchors(t, target), to.Fragment, "%s links to %s", page, to)
			}
		}
	}
	require.NotZero(t, links)
}

// pages returns the Markdown files at the top of the tree and in docs.
func pages(t *testing.T) (names []string) {
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		found, err := fs.Glob(tree, pattern)
		require.NoError(t, err)
		names = append(names, found...)
	}
	return names
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		name := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func prose(t *testing.T, page string) string { return fenced.ReplaceAllString(read(t, page), "") }

// words lets a quote be indented and wrapped otherwise than its source.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func read(t *testing.T, name string) string {
	text, err := fs.ReadFile(tree, name)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}
