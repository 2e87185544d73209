package node

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/internal/durable"
)

// debtsName is the file in Config.Dir that says what the node's fellow owners may have
// missed. It exists only from a clean stop to the next start.
const debtsName = "ringward-missed.json"

const debtsFormat = 1

type debtsFile struct {
	Format int `json:"format"`
	// Storage ties the file to the identity, which may have been deleted and made anew.
	Storage string `json:"storage_id"`
	// Debts are as repair.EncodeDebts writes them.
	Debts []byte `json:"debts"`
}

// takeDebts reads the file and removes it, since it is out of date with the first write.
// It returns nil if there is no file that can be used. The node then owes everything,
// which only costs a comparison.
func (d *directory) takeDebts() (*handoff.SavedDebts, error) {
	path := filepath.Join(d.path, debtsName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err := errors.Join(err, os.Remove(path), durable.SyncDirectory(d.path)); err != nil {
		return nil, err
	}
	return d.decodeDebts(data), nil
}

func (d *directory) decodeDebts(data []byte) *handoff.SavedDebts {
	var file debtsFile
	if json.Unmarshal(data, &file) != nil || file.Format != debtsFormat || file.Storage != d.Storage {
		return nil
	}
	debts, err := repair.DecodeDebts(file.Debts)
	if err != nil {
		return nil
	}
	return &handoff.SavedDebts{Debts: debts}
}

// saveDebts is for a node that has stopped. A file that a crash cuts short is no valid
// JSON, and one that it loses is not missed, so this needs no more than a plain write.
func (n *Node) saveDebts() {
	n.mu.Lock()
	saved := n.core.SaveDebts()
	n.mu.Unlock()
	if saved == nil || n.dir == nil {
		return
	}
	data, err := json.Marshal(debtsFile{Format: debtsFormat, Storage: n.dir.Storage, Debts: repair.EncodeDebts(saved.Debts)})
	if err == nil {
		err = os.WriteFile(filepath.Join(n.dir.path, debtsName), data, 0o600)
	}
	if err != nil {
		n.log.Warn("cannot save what other replicas have missed, so they will compare all their records with this node's", "error", err)
	}
}
