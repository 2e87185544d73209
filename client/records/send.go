package records

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
)

// send is the client's call.SendBatch. A batch past the limits goes as several requests.
func (c *Client) send(ctx context.Context, batch call.Batch[Record]) error {
	for items := batch.Items; len(items) > 0; {
		body, count := encodeRequest(items)
		sent := items[:count]
		items = items[count:]
		err := c.exchange(ctx, pathOf(batch), body, sent)
		if c.config.Earlier != nil && lacksPath(err) {
			c.config.Earlier.askEach(ctx, c.http, sent)
		} else if err != nil {
			for i := range sent {
				sent[i].Err = explainLackingPath(err)
			}
		}
	}
	return nil
}

func pathOf(batch call.Batch[Record]) string {
	switch {
	case batch.Op == guard.Write:
		return putPath
	case batch.StampsOnly:
		return stampsPath
	}
	return getPath
}

// encodeRequest returns a body with as many of the items as fit.
func encodeRequest(items []call.Item[Record]) (body []byte, count int) {
	size := len(header) + frameHead
	for count < min(len(items), maxKeys) {
		next := frameHead + len(items[count].Ticket.Key) + len(items[count].Value.Value)
		if size+next > maxBody {
			break
		}
		size += next
		count++
	}
	body = append(make([]byte, 0, size), header...)
	var key []byte
	for i := range count {
		ticket, record := &items[i].Ticket, items[i].Value
		key = append(key[:0], ticket.Key...)
		record.Position = Position{Hash: ticket.Version, Key: key}
		record.Stamp = ticket.Stamp
		body = record.Append(body)
	}
	return appendEnd(body), count
}

// exchange sends one request, and fills in its items' results.
func (c *Client) exchange(ctx context.Context, path string, body []byte, items []call.Item[Record]) error {
	ticket := items[0].Ticket
	ticket.Key = "" // the body has the keys
	frames, err := c.post(ctx, ticket, path, body, 2*len(items), int64(len(items)+1)*(maxFrame+frameHead))
	if err != nil {
		return err
	}
	var floor purge.Floor
	results := 0
	for _, f := range frames {
		if f.kind == floorFrame {
			floor = floorIn(f)
			continue
		}
		if results < len(items) {
			items[results].Result = call.Result[Record]{Value: f.Record, Stamp: f.Stamp, Err: errorIn(f, ticket.Node)}
			items[results].Floor = floor
		}
		results++
	}
	if results != len(items) {
		return errBadAnswer(ticket.Node, fmt.Errorf("it has %d results for %d keys", results, len(items)))
	}
	return nil
}

// post returns the frames of a node's answer.
func (c *Client) post(ctx context.Context, ticket guard.Ticket, path string, body []byte, maxFrames int, maxBytes int64) ([]frame, error) {
	request, err := ticket.NewRequest(ctx, http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	reply, err := ticket.Do(c.http, request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	answer, err := readAll(io.LimitReader(reply.Body, maxBytes), reply.ContentLength)
	if err != nil {
		return nil, err
	}
	frames, err := parseStream(answer, maxFrames)
	if err != nil {
		return nil, errBadAnswer(ticket.Node, err)
	}
	return frames, nil
}

func lacksPath(err error) bool {
	status, ok := errors.AsType[*guard.StatusError](err)
	return ok && status.Code == http.StatusNotFound
}

func explainLackingPath(err error) error {
	if lacksPath(err) {
		return fmt.Errorf("%w: it must be a node of package records, and serve %s", err, recordsPath)
	}
	return err
}
