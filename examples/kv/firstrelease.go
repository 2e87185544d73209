package kv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
)

// firstRelease is how nodes and callers of the first release talk: in JSON, and with
// one key for each request to replicaPath. A new store needs nothing in this file.
var firstRelease = &records.Earlier{Append: appendJSON, Read: readJSON, Ask: askReplica}

const (
	replicaPath = "/replica"
	// maxJSON is more than any record takes, though base64 adds a third to it.
	maxJSON = 2 * MaxValue
)

type jsonRecord struct {
	Hash    uint64      `json:"hash,string"`
	Key     []byte      `json:"key"`
	Stamp   guard.Stamp `json:"stamp"`
	Present bool        `json:"present"`
	Value   []byte      `json:"value"`
}

func (j jsonRecord) record() records.Record {
	return records.Record{Position: records.Position{Hash: j.Hash, Key: j.Key}, Stamp: j.Stamp, Deleted: !j.Present, Value: j.Value}
}

func appendJSON(r records.Record, to []byte) []byte {
	// The caller's write has no stamp on an exclusive ring, so Found would not do.
	encoded, _ := json.Marshal(jsonRecord{Hash: r.Hash, Key: r.Key, Stamp: r.Stamp, Present: !r.Deleted, Value: r.Value})
	return append(to, encoded...)
}

func parseJSON(data []byte) (records.Record, error) {
	var j jsonRecord
	err := json.Unmarshal(data, &j)
	return j.record(), err
}

// readOneJSON reads a body that is one record.
func readOneJSON(body io.ReadCloser) (records.Record, error) {
	data, err := io.ReadAll(http.MaxBytesReader(nil, body, maxJSON))
	if err != nil {
		return records.Record{}, err
	}
	return parseJSON(data)
}

func readJSON(from io.Reader, merge func([]records.Record) error) error {
	limited := &io.LimitedReader{R: from}
	decoder := json.NewDecoder(limited)
	for {
		var batch []records.Record
		for end := decoder.InputOffset() + MaxValue; decoder.InputOffset() < end; {
			// A copy may have any length. The limit is on each record, which is held in memory.
			limited.N = maxJSON
			var j jsonRecord
			err := decoder.Decode(&j)
			switch {
			case err != nil && limited.N == 0:
				return fmt.Errorf("a record is %w: it may have %d bytes", ErrTooLong, maxJSON)
			case errors.Is(err, io.EOF):
				return merge(batch)
			case err != nil:
				return err
			}
			batch = append(batch, j.record())
		}
		if err := merge(batch); err != nil {
			return err
		}
	}
}

func askReplica(ctx context.Context, client *http.Client, ticket guard.Ticket, write records.Record) (records.Record, error) {
	method, body := http.MethodGet, []byte(nil)
	if ticket.Op == guard.Write {
		write.Stamp = ticket.Stamp
		method, body = http.MethodPut, appendJSON(write, nil)
	}
	request, err := ticket.NewRequest(ctx, method, replicaPath, bytes.NewReader(body))
	if err != nil {
		return records.Record{}, err
	}
	reply, err := ticket.Do(client, request)
	if err != nil {
		return records.Record{}, err
	}
	defer reply.Body.Close()
	if ticket.Op == guard.Write {
		return records.Record{}, nil
	}
	return readOneJSON(reply.Body)
}

func (s storage) serveFirstRelease(n *records.Node, next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+replicaPath, n.Guard(http.HandlerFunc(s.readReplica)))
	mux.Handle("PUT "+replicaPath, n.Guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { writeReplica(n, w, r) })))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == replicaPath {
			mux.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (s storage) readReplica(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	have, err := s.Get(r.Context(), records.Position{Hash: request.Hash, Key: []byte(request.Key)})
	if err != nil {
		guard.WriteError(w, err)
		return
	}
	have.Deleted = !have.Found()
	_, _ = w.Write(appendJSON(have, nil))
}

func writeReplica(n *records.Node, w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	write, err := readOneJSON(r.Body)
	if err == nil && (len(request.Key) > MaxKey || len(write.Value) > MaxValue) {
		err = fmt.Errorf("the key or the value is %w", ErrTooLong)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	write.Position = records.Position{Hash: request.Hash, Key: []byte(request.Key)}
	if n.Client().Ring().Settings().Handoff == ring.Exclusive {
		write.Stamp = request.Stamp()
	}
	if err := request.Commit(r.Context(), appendJSON(write, nil)); err != nil {
		guard.WriteError(w, err)
	}
}
