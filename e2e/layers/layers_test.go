// Package layers tests which of the module's packages may import which. It looks
// only at what programs link: a test file may import anything.
package layers

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/ringward/ringward/"

// layers run from the top of the program to its bottom. A package imports only
// from its own layer and from those below it.
var layers = []string{
	"docs",
	"e2e",
	"cmd/ringward",
	"cmd/ringward/internal",
	"examples",
	"sidecar",
	"ringtest",
	"server",
	"api",
	"coordinator",
	"ringstore",
	"transition",
	"client/storetest",
	"client/ringgrpc",
	"client/ringprom",
	"client/records",
	"client",
	"api/wire",
	"ring",
	"internal",
}

func TestImportsPointDown(t *testing.T) {
	for _, p := range packagesUnder(t, "") {
		for _, imported := range ours(p.Imports) {
			assert.GreaterOrEqual(t, layerOf(t, imported), layerOf(t, p.name()), "%s imports %s, which is above it", p.name(), imported)
		}
	}
}

func TestInternalHoldsOnlyLeaves(t *testing.T) {
	for _, p := range packagesUnder(t, "internal") {
		assert.Empty(t, ours(p.Imports), "%s is no leaf", p.name())
	}
}

func TestSidecarsAreBuiltOnTheClientAlone(t *testing.T) {
	for _, p := range packagesUnder(t, "sidecar") {
		for _, linked := range ours(p.Deps) {
			if !isUnder(linked, "sidecar") {
				assert.GreaterOrEqual(t, layerOf(t, linked), layerOf(t, "client/records"), "%s links %s", p.name(), linked)
			}
		}
	}
}

// Every user of the client inherits what it links.
func TestClientsLinkNoServerCode(t *testing.T) {
	for _, p := range packagesUnder(t, "client") {
		for _, linked := range p.Deps {
			assert.NotRegexp(t, `etcd|gin-gonic|/huma/`, linked, "%s links it", p.name())
			if p.name() != "client/ringgrpc" {
				assert.NotContains(t, linked, "grpc", "%s links it", p.name())
			}
			if p.name() != "client/ringprom" {
				assert.NotContains(t, linked, "prometheus", "%s links it", p.name())
			}
		}
	}
}

func TestOnlyTheStoreKnowsEtcd(t *testing.T) {
	for _, p := range packagesUnder(t, "") {
		if isUnder(p.name(), "ringstore") || isUnder(p.name(), "e2e") {
			continue
		}
		for _, imported := range p.Imports {
			assert.NotRegexp(t, `^go\.etcd\.io/etcd/(api|client|server)/v3`, imported, "%s imports it", p.name())
		}
	}
}

// goPackage is what go list says of a package.
type goPackage struct {
	ImportPath string
	// Imports are direct, and Deps are all that it links.
	Imports, Deps []string
}

func (p goPackage) name() string { return strings.TrimPrefix(p.ImportPath, module) }

var listing = sync.OnceValues(func() ([]byte, error) {
	// go test repeats a cached result unless something that the test itself opened has
	// changed. It does not see what go list opens, so open every directory here.
	err := filepath.WalkDir("../..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return exec.Command("go", "list", "-json=ImportPath,Imports,Deps", module+"...").Output()
})

// packagesUnder returns the packages in a directory and below it. The empty name is the whole module.
func packagesUnder(t *testing.T, dir string) (packages []goPackage) {
	t.Helper()
	text, err := listing()
	require.NoError(t, err)
	decoder := json.NewDecoder(bytes.NewReader(text))
	for decoder.More() {
		var p goPackage
		require.NoError(t, decoder.Decode(&p))
		if dir == "" || isUnder(p.name(), dir) {
			packages = append(packages, p)
		}
	}
	require.NotEmpty(t, packages)
	return packages
}

// ours returns those of some import paths that are in this module, without the module's name.
func ours(paths []string) (names []string) {
	for _, path := range paths {
		if name, found := strings.CutPrefix(path, module); found {
			names = append(names, name)
		}
	}
	return names
}

func isUnder(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// layerOf returns the position in layers of the nearest directory that holds a package.
func layerOf(t *testing.T, name string) int {
	t.Helper()
	nearest := ""
	for _, dir := range layers {
		if isUnder(name, dir) && len(dir) > len(nearest) {
			nearest = dir
		}
	}
	require.NotEmpty(t, nearest, "%s is in no layer: add it to the list here and in docs/architecture.md", name)
	return slices.Index(layers, nearest)
}
