package records

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
)

// Earlier is the protocol of a fleet that was built on node.Store by hand. With it,
// that fleet can move to this package one node at a time. Serve the earlier handlers
// too, through Config.Wrap, for the callers that have yet to be upgraded.
type Earlier struct {
	// Append appends a record as the earlier Import reads it.
	Append func(r Record, to []byte) []byte
	// Read calls merge with the records of an earlier Export or Commit, which must not
	// start with "RWR".
	Read func(from io.Reader, merge func([]Record) error) error
	// Ask reads or writes one key on an earlier node, as the ticket says. A write's
	// stamp is in the ticket.
	Ask func(ctx context.Context, client *http.Client, ticket guard.Ticket, write Record) (Record, error)
}

// readsRecordsHeader marks a request from a node that reads this package's streams.
const readsRecordsHeader = "Ringward-Records"

// markingTransport sets readsRecordsHeader.
type markingTransport struct{ http.RoundTripper }

func (t markingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(readsRecordsHeader, "1")
	return t.RoundTripper.RoundTrip(r)
}

// earlierNodeKey is in the context of a request that lacks readsRecordsHeader.
type earlierNodeKey struct{}

func noteEarlierNodes(peers http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(readsRecordsHeader) == "" {
			r = r.WithContext(context.WithValue(r.Context(), earlierNodeKey{}, true))
		}
		peers.ServeHTTP(w, r)
	})
}

func isForEarlierNode(ctx context.Context) bool { return ctx.Value(earlierNodeKey{}) != nil }

// readEither reads a stream of this package, or of the earlier protocol.
func (e *Earlier) readEither(from io.Reader, merge func([]Record) error) error {
	buffered := bufio.NewReaderSize(from, len(header))
	start, err := buffered.Peek(len(magic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case string(start) == magic:
		return readBatches(buffered, merge)
	}
	return e.Read(buffered, func(batch []Record) error {
		for _, r := range batch {
			if err := checkLengths(len(r.Key), len(r.Value)); err != nil {
				return err
			}
		}
		return merge(batch)
	})
}

// askEach sends the items one by one.
func (e *Earlier) askEach(ctx context.Context, client *http.Client, items []call.Item[Record]) {
	for i := range items {
		item := &items[i]
		item.Value, item.Err = e.Ask(ctx, client, item.Ticket, item.Value)
		item.Stamp = item.Value.Stamp
	}
}
