package kv

import (
	"path/filepath"

	"github.com/ringward/ringward/client/records"
)

// OpenStore opens a node's directory for another service that keeps records, until the
// process ends. It returns the Store and the Dir for the node's config.
func OpenStore(dir string) (store records.Store, identityDir string, err error) {
	s, err := openDirectory(dir)
	return records.Store{Storage: s}, filepath.Join(dir, identityName), err
}
