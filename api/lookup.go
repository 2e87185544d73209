package api

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

func (s *server) lookupRoutes() {
	handleRaw[lookupInput, reply[wire.Route]](s, route{
		id: lookupID, method: http.MethodGet, path: ringPath + "/lookup", role: access.Reader,
		summary: "Route one key",
	}, s.lookup)
	handleRaw[lookupManyInput, reply[wire.Routes]](s, route{
		id: "lookup-many", method: http.MethodPost, path: ringPath + "/lookup", role: access.Reader,
		summary: "Route many keys, all from one epoch",
	}, s.lookupMany)
}

type lookupInput struct {
	InRing
	KeyOrHash
	When
}

var routeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *server) lookup(c *gin.Context) error {
	r, hash, err := s.parseLookup(c)
	if err != nil {
		return err
	}
	route := r.RouteOfHash(hash)
	if _, ok := route.Owner(); !ok {
		return noMembers(r)
	}
	buffer := routeBuffers.Get().(*[]byte)
	*buffer = append(wire.AppendRoute((*buffer)[:0], r, route), '\n')
	writeJSON(c, *buffer)
	routeBuffers.Put(buffer)
	return nil
}

// parseLookup returns the epoch and the hash that a lookup asks for.
func (s *server) parseLookup(c *gin.Context) (*ring.Ring, uint64, error) {
	if key, ok := onlyKey(c.Request.URL.RawQuery); ok {
		r, err := s.coordinator.Ring(c.Request.Context(), c.Param("ring"))
		if err != nil {
			return nil, 0, err
		}
		return r, r.Hash(key), nil
	}
	query, err := parseQuery(c, "key", "hash", "partition", "epoch", "at")
	if err != nil {
		return nil, 0, err
	}
	r, err := s.ringInQuery(c, query)
	if err != nil {
		return nil, 0, err
	}
	hash, err := hashInQuery(r, query)
	return r, hash, err
}

// onlyKey reads the usual query, key=K and nothing else. It skips url.Values,
// which costs more than the lookup itself.
func onlyKey(rawQuery string) (key string, ok bool) {
	escaped, ok := strings.CutPrefix(rawQuery, "key=")
	if !ok || strings.ContainsAny(escaped, "&;") {
		return "", false
	}
	key, err := url.QueryUnescape(escaped)
	return key, err == nil
}

type lookupManyInput struct {
	InRing
	When
	Body wire.Keys
}

func (s *server) lookupMany(c *gin.Context) error {
	query, err := parseQuery(c, "epoch", "at")
	if err != nil {
		return err
	}
	keys, err := decodeKeys(bodyOf(c.Request))
	if err != nil {
		return err
	}
	endDecoding(c.Request.Context())
	r, err := s.ringInQuery(c, query)
	if err != nil {
		return err
	}
	if _, ok := r.OwnerOfHash(0); !ok {
		return noMembers(r)
	}
	writeRoutes(c, r, keys)
	return nil
}

func decodeKeys(b *body) ([]string, error) {
	if b.longestList > wire.MaxKeys {
		return nil, refusal.Invalid.Errorf("%d keys are over the limit of %d: split the request", b.longestList, wire.MaxKeys)
	}
	var in struct {
		Keys []string `json:"keys"`
	}
	if err := unmarshal(b.data, &in); err != nil {
		return nil, refusal.Invalid.Errorf(`the body must be {"keys": ["a", "b"]}: %w`, err)
	}
	if in.Keys == nil || b.hasNull { // the decoder takes null for ""
		return nil, refusal.Invalid.Errorf(`keys must be a list of strings: {"keys": ["a", "b"]}`)
	}
	return in.Keys, nil
}

// writeRoutes writes the JSON of wire.Routes, a piece at a time.
func writeRoutes(c *gin.Context, r *ring.Ring, keys []string) {
	const bytesPerRoute = 256 // a guess
	out := make([]byte, 0, min(bytesPerRoute*len(keys), 2*replyPiece))
	out = append(out, `{"epoch":`...)
	out = strconv.AppendUint(out, r.Epoch(), 10)
	out = append(out, `,"routes":[`...)
	for i, key := range keys {
		if i > 0 {
			out = append(out, ',')
		}
		out = wire.AppendRoute(out, r, r.Route(key))
		if len(out) > replyPiece {
			writeJSON(c, out)
			out = out[:0]
		}
	}
	writeJSON(c, append(out, "]}\n"...))
}

var jsonType = []string{"application/json"}

func writeJSON(c *gin.Context, piece []byte) {
	c.Writer.Header()["Content-Type"] = jsonType
	_, _ = c.Writer.Write(piece) // a client that has gone is nobody's error
}

func noMembers(r *ring.Ring) error {
	return refusal.Conflict.Errorf("ring %s has no members in epoch %d: join a node first", r.Name(), r.Epoch())
}
