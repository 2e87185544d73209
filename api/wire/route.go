package wire

import (
	"strconv"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Keys asks for many routes at once.
type Keys struct {
	Keys []string `json:"keys" maxItems:"10000"`
}

// Routes answers Keys, in order and all from one epoch.
type Routes struct {
	Epoch  uint64  `json:"epoch"`
	Routes []Route `json:"routes"`
}

// Route says where a key's reads and writes go.
type Route struct {
	Epoch       uint64            `json:"epoch"`
	Hash        uint64            `json:"hash,string"`
	Version     uint64            `json:"version"`
	Owner       string            `json:"owner" doc:"The first of read. It is not enough to write on a shared ring."`
	Read        []string          `json:"read"`
	Write       []string          `json:"write"`
	Old         []string          `json:"old,omitzero" doc:"Only while the range moves."`
	New         []string          `json:"new,omitzero" doc:"Only while the range moves."`
	WriteQuorum int               `json:"write_quorum,omitzero" doc:"Only on a shared ring where a majority of the owners is no majority of replicas: how many of write, or of old while the range moves, must store a write. If there are fewer, the key takes no writes."`
	Down        []string          `json:"down,omitzero" doc:"Those of the nodes named above that are down in this epoch. Absent if none is."`
	Addrs       map[string]string `json:"addrs" doc:"The address of each node named above."`
}

// AppendRoute appends one of r's routes as the JSON of Route. Lookups are the one
// reply for which reflection would cost more than all the rest.
func AppendRoute(b []byte, r *ring.Ring, route ring.Route) []byte {
	owner, _ := route.Owner()
	b = strconv.AppendUint(append(b, `{"epoch":`...), route.Epoch, 10)
	b = strconv.AppendUint(append(b, `,"hash":"`...), route.Hash, 10)
	b = strconv.AppendUint(append(b, `","version":`...), route.Version, 10)
	b = appendText(append(b, `,"owner":`...), owner.ID)
	b = appendIDs(append(b, `,"read":`...), route.Read())
	b = appendIDs(append(b, `,"write":`...), route.Write())
	if route.Moving() {
		b = appendIDs(append(b, `,"old":`...), route.Old())
		b = appendIDs(append(b, `,"new":`...), route.New())
	}
	if quorum := lease.RaisedQuorum(r, route); quorum != 0 {
		b = strconv.AppendInt(append(b, `,"write_quorum":`...), int64(quorum), 10)
	}
	if down := DownOwners(r, route); len(down) > 0 {
		b = appendIDs(append(b, `,"down":`...), down)
	}
	b = append(b, `,"addrs":{`...)
	for i, o := range route.Write() {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendText(append(appendText(b, o.ID), ':'), o.Addr)
	}
	return append(b, "}}"...)
}

// DownOwners returns those of a route's nodes that are down.
func DownOwners(r *ring.Ring, route ring.Route) []ring.Owner {
	if r.NumDown() == 0 {
		return nil // searching for each owner would take longer than writing the route
	}
	var down []ring.Owner
	for _, owner := range route.Write() {
		if n, _ := r.Node(owner.ID); !n.Up {
			down = append(down, owner)
		}
	}
	return down
}

func appendIDs(b []byte, owners []ring.Owner) []byte {
	b = append(b, '[')
	for i, o := range owners {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendText(b, o.ID)
	}
	return append(b, ']')
}

// appendText quotes an id or an address. A ring admits only printable UTF-8,
// of which JSON needs just two characters escaped.
func appendText(b []byte, text string) []byte {
	b = append(b, '"')
	if strings.IndexByte(text, '"') < 0 && strings.IndexByte(text, '\\') < 0 {
		return append(append(b, text...), '"')
	}
	for i := range len(text) {
		if c := text[i]; c == '"' || c == '\\' {
			b = append(b, '\\')
		}
		b = append(b, text[i])
	}
	return append(b, '"')
}
