// Package plainstore is a store that is built on client/node and client/call by hand,
// with a format and handlers of its own. It shows what client/records does for you.
// It keeps its data in memory, and checks no credentials.
package plainstore

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"sync"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// record is one version of a key. A delete is a record that is not Present.
type record struct {
	Hash    uint64      `json:"hash,string"`
	Key     []byte      `json:"key"`
	Stamp   guard.Stamp `json:"stamp"`
	Present bool        `json:"present"`
	Value   []byte      `json:"value"`
}

func (r record) encode() []byte {
	encoded, _ := json.Marshal(r) // no field has a value that JSON cannot hold
	return encoded
}

// store is a node.Store.
type store struct {
	mu      sync.Mutex
	records map[string]record
}

func newStore() *store { return &store{records: map[string]record{}} }

func (s *store) get(key string) record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[key]
}

func (s *store) keepIfNewer(r record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if have := s.records[string(r.Key)]; r.Stamp.After(have.Stamp) {
		s.records[string(r.Key)] = r
	}
}

func (s *store) Export(_ context.Context, spans ring.Spans, w io.Writer) error {
	s.mu.Lock()
	all := maps.Clone(s.records) // so that no lock is held while w waits
	s.mu.Unlock()
	for _, r := range all {
		if !spans.Contains(r.Hash) {
			continue
		}
		if _, err := w.Write(r.encode()); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) Import(_ context.Context, from io.Reader) error {
	decoder := json.NewDecoder(from)
	for {
		var r record
		err := decoder.Decode(&r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		s.keepIfNewer(r)
	}
}

func (s *store) Delete(_ context.Context, spans ring.Spans) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.records, func(_ string, r record) bool { return spans.Contains(r.Hash) })
	return nil
}
