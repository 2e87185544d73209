package render

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/keylist"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring"
)

// Routes shows where each key goes. It lists the nodes for reads and for writes
// only if they can be others than the owner, and those that are down only if there are any.
func Routes(w io.Writer, r *ring.Ring, keys []string) error {
	return labelledRoutes(w, r, keys, "KEY", func(key string) string { return key })
}

// PartitionRoutes is Routes for keys that stand for partitions.
func PartitionRoutes(w io.Writer, r *ring.Ring, keys []string) error {
	return labelledRoutes(w, r, keys, "PARTITION", func(key string) string {
		return strconv.Itoa(ring.Partition(r.Hash(key), r.NumPartitions()))
	})
}

func labelledRoutes(w io.Writer, r *ring.Ring, keys []string, title string, label func(key string) string) error {
	header := []string{title, "OWNER", "ADDR"}
	withReplicas := r.Settings().Replicas > 1 || r.Phase() != ring.Stable
	if withReplicas {
		header = append(header, "READ", "WRITE")
	}
	withDown := slices.ContainsFunc(keys, func(key string) bool { return len(wire.DownOwners(r, r.Route(key))) > 0 })
	if withDown {
		header = append(header, "DOWN")
	}
	t := output.NewTable(w, header...)
	for _, key := range keys {
		route := r.Route(key)
		owner, _ := route.Owner()
		row := []string{label(key), owner.ID, owner.Addr}
		if withReplicas {
			row = append(row, ownerIDs(route.Read()), ownerIDs(route.Write()))
		}
		if withDown {
			row = append(row, ownerIDs(wire.DownOwners(r, route)))
		}
		t.Row(row...)
	}
	return t.Flush()
}

func ownerIDs(owners []ring.Owner) string {
	ids := make([]string, len(owners))
	for i, owner := range owners {
		ids[i] = owner.ID
	}
	return output.IDs(ids)
}

// StreamOwners writes a line for each key as it comes: the key, its owner and the
// owner's address, with tabs between them.
func StreamOwners(out *bufio.Writer, r *ring.Ring, keys keylist.Keys) error {
	for key, err := range keys {
		if err != nil {
			return err
		}
		owner, _ := r.Owner(key)
		line := out.AvailableBuffer()
		line = append(line, output.Escape(key)...)
		line = append(line, '\t')
		line = append(line, output.Escape(owner.ID)...)
		line = append(line, '\t')
		line = append(line, output.Escape(owner.Addr)...)
		line = append(line, '\n')
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return nil
}

// StreamRoutesJSON writes a wire.Routes, with one route a line as the keys come.
// Each route also has its key.
func StreamRoutesJSON(out *bufio.Writer, r *ring.Ring, keys keylist.Keys) error {
	fmt.Fprintf(out, `{"epoch":%d,"routes":[`, r.Epoch())
	var line, route []byte
	separator := "\n"
	for key, err := range keys {
		if err != nil {
			return err
		}
		quotedKey, _ := json.Marshal(key) // any string can be marshalled
		route = wire.AppendRoute(route[:0], r, r.Route(key))

		line = append(line[:0], separator...)
		line = append(line, `{"key":`...)
		line = append(line, quotedKey...)
		line = append(line, ',')
		line = append(line, route[1:]...) // the route's fields, after its opening brace
		if _, err := out.Write(output.EscapeJSON(line)); err != nil {
			return err
		}
		separator = ",\n"
	}
	_, err := out.WriteString("\n]}\n")
	return err
}
