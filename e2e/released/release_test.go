//go:build unix

// Package released_test holds today's tree to the two promises in
// docs/development.md. It builds the released commit from git history, and uses
// no stand-in for it. A name with "released" in it belongs to that commit, and
// one with "today" to the tree under test.
package released_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
)

const (
	releasedCommit = "0efad38bb868907e079bfd09ef99d7782b8f7b1e"
	module         = "github.com/ringward/ringward"
	treeRoot       = "../.."
)

func TestMain(m *testing.M) {
	processtest.SetParallel(4) // the tests mostly wait for other processes
	etcdtest.Main(m)
}

// version is the paths of one commit's programs.
type version struct{ ringward, kv, counter, follow, retiring string }

// versions builds both versions, once for all tests.
func versions(t *testing.T) (released, today version) {
	t.Helper()
	releasedTree(t)
	released, err := buildReleased()
	require.NoError(t, err)
	return released, version{
		ringward: processtest.Ringward(t),
		kv:       processtest.Build(t, module+"/examples/kv/cmd/kv"),
		counter:  processtest.Build(t, module+"/examples/counter"),
	}
}

// releasedTree returns the released commit's files. It skips the test only
// where there is no history to take them from.
func releasedTree(t *testing.T) fs.FS {
	t.Helper()
	tree, err := archiveReleased()
	if err != nil {
		if why := whyNoHistory(); why != "" {
			t.Skipf("the released commit %s cannot be built: %s", releasedCommit, why)
		}
	}
	require.NoError(t, err)
	return tree
}

var archiveReleased = sync.OnceValues(func() (fs.FS, error) {
	archive, err := output(treeRoot, "git", "archive", "--format=zip", releasedCommit)
	if err != nil {
		return nil, err
	}
	return zip.NewReader(strings.NewReader(archive), int64(len(archive)))
})

// whyNoHistory returns "" if this tree should have the released commit.
func whyNoHistory() string {
	if _, err := exec.LookPath("git"); err != nil {
		return "git is not installed"
	}
	if _, err := os.Stat(filepath.Join(treeRoot, ".git")); errors.Is(err, fs.ErrNotExist) {
		return "this tree is not a git checkout"
	}
	shallow, _ := output(treeRoot, "git", "rev-parse", "--is-shallow-repository")
	if strings.TrimSpace(shallow) == "true" {
		return "this clone is shallow; git fetch --unshallow completes it"
	}
	return ""
}

// buildReleased always builds in the same directory, because Go's build cache
// goes by a package's path. A second run then compiles and links nothing.
// -trimpath would do as much, but would compile every dependency once more.
var buildReleased = sync.OnceValues(func() (version, error) {
	tree, err := archiveReleased()
	if err != nil {
		return version{}, err
	}
	dir, unlock, err := processtest.LockCacheDir("released-" + releasedCommit)
	if err != nil {
		return version{}, err
	}
	defer unlock()

	source, bin := filepath.Join(dir, "source"), filepath.Join(dir, "bin")
	err = errors.Join(os.RemoveAll(source), os.CopyFS(source, tree), os.CopyFS(source+"/retiring", os.DirFS("testdata/retiring")))
	if err != nil {
		return version{}, err
	}
	_, err = output(source, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin+"/",
		"./cmd/ringward", "./examples/kv/cmd/kv", "./examples/counter", "./examples/follow", "./retiring")
	return version{ringward: bin + "/ringward", kv: bin + "/kv", counter: bin + "/counter", follow: bin + "/follow", retiring: bin + "/retiring"}, err
})

// output runs a tool in a directory, and returns its standard output.
func output(dir, tool string, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.Command(tool, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOWORK=off"), &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	return string(out), nil
}
