package agent

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/client/node"
)

// A node's directory and its data must only be lost together, but here the data is in
// another process, and perhaps only in its memory. So the agent keeps a label in the
// application's storage, and has a directory for each label. Storage that has lost its
// label gets a new one, and with it a new identity, so the node is rebuilt before it
// serves. If the old storage comes back, so does its identity.

const (
	// labelKey sorts after pastAllRecords, so no scan or delete reaches it.
	labelKey    = "label"
	labelFormat = 1
	// keptIdentities is how many directories of earlier labels are kept.
	keptIdentities = 16
	identityPrefix = "storage-"
)

var labelID = regexp.MustCompile(`^[A-Z2-7]{26,64}$`)

// label is stored as JSON in base64.
type label struct {
	Format int    `json:"format"`
	Ring   string `json:"ring"`
	Node   string `json:"node"`
	ID     string `json:"id"`
}

// identityDir returns the directory under config.Dir that belongs to the application's storage.
// It fails unless that can be read and written, and tells the session which label to expect.
func identityDir(ctx context.Context, s *session, config node.Config) (string, error) {
	values, err := s.get(ctx, []string{labelKey})
	if err != nil {
		return "", appFailure{err}
	}
	if values[0] == "" {
		return newIdentityDir(ctx, s, config)
	}
	var l label
	data, err := base64.StdEncoding.DecodeString(values[0])
	if err == nil {
		err = json.Unmarshal(data, &l)
	}
	switch {
	case l.Format > labelFormat:
		return "", fmt.Errorf("the application's storage has format %d, and this version of Ringward reads format %d: upgrade it", l.Format, labelFormat)
	case err != nil || !labelID.MatchString(l.ID):
		return "", fmt.Errorf("the key %q in the application's storage is damaged: put it back, or delete it to have the node rebuilt from its replicas", labelKey)
	case l.Ring != config.Ring || l.Node != config.ID:
		return "", fmt.Errorf("the application's storage has the data of node %q of ring %q, not of node %q of ring %q: use those names, or give it other storage", l.Node, l.Ring, config.ID, config.Ring)
	}
	if err := s.tryWriting(); err != nil {
		return "", appFailure{err}
	}
	s.label.Store(&values[0])
	return filepath.Join(config.Dir, identityPrefix+l.ID), nil
}

func newIdentityDir(ctx context.Context, s *session, config node.Config) (string, error) {
	l := label{Format: labelFormat, Ring: config.Ring, Node: config.ID, ID: rand.Text()}
	data, err := json.Marshal(l)
	if err != nil {
		return "", err
	}
	value := base64.StdEncoding.EncodeToString(data)
	if err := s.write("put", putCall{Entries: []entry{{Key: labelKey, Value: value}}}); err != nil {
		return "", appFailure{err}
	}
	values, err := s.get(ctx, []string{labelKey})
	if err != nil {
		return "", appFailure{err}
	}
	if values[0] != value {
		return "", fmt.Errorf("the application's %sget does not return what its %sput was given", controlPath, controlPath)
	}
	s.label.Store(&value)
	earlier := identityDirs(config.Dir)
	if len(earlier) > 0 {
		s.log.Warn("the application's storage has lost what it had, so the node counts as one with a new disk")
	}
	for _, dir := range earlier[:max(0, len(earlier)-keptIdentities)] {
		if err := os.RemoveAll(dir); err != nil {
			return "", err
		}
	}
	return filepath.Join(config.Dir, identityPrefix+l.ID), nil
}

// identityDirs returns the directories that the agent has made, the oldest first.
func identityDirs(parent string) (dirs []string) {
	changed := map[string]time.Time{}
	entries, _ := os.ReadDir(parent) // node.Start reports a directory that cannot be used
	for _, e := range entries {
		id, hasPrefix := strings.CutPrefix(e.Name(), identityPrefix)
		info, err := e.Info()
		if hasPrefix && labelID.MatchString(id) && err == nil {
			dir := filepath.Join(parent, e.Name())
			dirs = append(dirs, dir)
			changed[dir] = info.ModTime()
		}
	}
	slices.SortFunc(dirs, func(a, b string) int { return changed[a].Compare(changed[b]) })
	return dirs
}
