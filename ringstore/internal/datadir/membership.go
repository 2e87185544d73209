package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ringward/ringward/internal/durable"
)

// membershipFile lies among etcd's files, so that it moves with them.
const membershipFile = "cluster.json"

// Membership is what must be known of a member of a cluster before its etcd starts.
type Membership struct {
	Format int `json:"format"`
	// PeerURL is where the other members look for this one.
	PeerURL string `json:"peer_url,omitempty"`
	// ClusterID is etcd's. It is zero until the member has started once.
	ClusterID uint64 `json:"cluster_id,omitempty,string"`
	// Others are the addresses of the other members. The list may be behind, but
	// it is never empty while there is another member.
	Others []string `json:"others,omitempty"`
	// ToAdd are the first members that the founder of a cluster has yet to add.
	ToAdd []string `json:"to_add,omitempty"`
	// Replaces lists the clusters whose data a restore has replaced in this directory.
	Replaces []uint64 `json:"replaces,omitempty"`
}

// Alone reports whether the cluster has no other member, and is not about to get one.
func (m Membership) Alone() bool { return len(m.Others) == 0 && len(m.ToAdd) == 0 }

// ReadMembership returns the zero value for etcd files that have never been a member's.
func ReadMembership(dir string) (m Membership, err error) {
	path := filepath.Join(dir, membershipFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return Membership{}, fmt.Errorf("%s %w", path, garbled(err))
	}
	if m.Format > Format {
		return Membership{}, NewerFormatError{path, m.Format}
	}
	return m, nil
}

// Write stores it durably among the etcd files in dir.
func (m Membership) Write(dir string) error {
	m.Format = Format
	path := filepath.Join(dir, membershipFile)
	file, err := durable.StageAt(path+".new", 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := json.NewEncoder(file).Encode(m); err != nil {
		return err
	}
	return file.Commit(path)
}
