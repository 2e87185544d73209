package records

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
)

// Every request is a POST with a ticket that names the ring, the node and the op.
//
// The body for get, stamps and put is a stream with a record for each key. The range's
// version stands in place of the hash, which the node works out for itself. The answer
// has a frame for each key, in order: a record, or why the key was not served. Where
// deletes have been purged, a floorFrame comes before each key whose floor differs from the last.
//
// The body for scan is a stream with one nextFrame. The answer has the records from that
// position on, a floorFrame, and then a nextFrame unless they reach the end of the hash space.
const (
	recordsPath = node.PeersPath + "v1/records/"
	getPath     = recordsPath + "get"
	stampsPath  = recordsPath + "stamps"
	putPath     = recordsPath + "put"
	scanPath    = recordsPath + "scan"
)

// The limits on one request. A client splits a larger batch.
const (
	maxKeys = 4096
	maxBody = 4 << 20
)

// maxErrorText is how much of an error a frame carries.
const maxErrorText = 512

// appendError is guard.WriteError for one key.
func appendError(to []byte, err error) []byte {
	k, text := failedFrame, err.Error()
	var r Record
	if errors.Is(err, guard.ErrUnknown) {
		k = unknownFrame
	} else if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		k, text = refusedFrame, refusal.Reason
		r.Hash = refusal.Epoch
	}
	r.Value = []byte(text[:min(len(text), maxErrorText)])
	return appendFrame(to, k, &r)
}

// errorIn returns the error that Ticket.Do gives for the same answer, or nil for a record.
func errorIn(f frame, nodeID string) error {
	switch f.kind {
	case valueFrame, deleteFrame:
		return nil
	case refusedFrame:
		return &guard.Refusal{Epoch: f.Hash, Reason: string(f.Value)}
	case unknownFrame:
		return fmt.Errorf("%w: node %s answered %q", guard.ErrUnknown, nodeID, f.Value)
	case failedFrame:
		return &guard.StatusError{Node: nodeID, Code: http.StatusInternalServerError, Text: string(f.Value)}
	}
	return errBadAnswer(nodeID, errUnexpected(f.kind))
}

// errBadAnswer wraps guard.ErrUnknown, since the node may have served the request.
func errBadAnswer(nodeID string, cause error) error {
	return fmt.Errorf("%w: the answer of node %s: %w", guard.ErrUnknown, nodeID, cause)
}
