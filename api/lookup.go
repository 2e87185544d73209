package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

// Keyed names a key or its hash.
type Keyed struct {
	Key  string `query:"key" doc:"Give this or hash."`
	Hash string `query:"hash" pattern:"^[0-9]+$"`
}

type ringWhen struct {
	InRing
	When
}

var (
	ringView     = coordinator.View[wire.Ring]{Name: "ring", Of: wire.RingOf}
	rangesView   = coordinator.View[wire.Ranges]{Name: "ranges", HoldsRanges: true, Of: wire.RangesOf}
	snapshotView = coordinator.View[encoded[ring.Delta]]{
		Name: "snapshot", HoldsRanges: true, Of: func(r *ring.Ring) encoded[ring.Delta] { return encode(*r.Snapshot()) },
	}
)

func (s *server) lookupRoutes() {
	handleRaw[struct {
		InRing
		Keyed
		When
	}, reply[wire.Route]](s, route{http.MethodGet, ringPath + "/lookup", access.Reader, lookupID, "Route one key"}, s.lookup)
	handleRaw[struct {
		InRing
		When
		Body wire.Keys
	}, reply[wire.Routes]](s, route{http.MethodPost, ringPath + "/lookup", access.Reader, "lookup-many", "Route many keys, all from one epoch"}, s.lookupMany)

	handle(s, route{http.MethodGet, ringPath + "/ranges", access.Reader, "ranges", "List an epoch's ranges"},
		func(ctx context.Context, in *ringWhen) (*reply[wire.Ranges], error) {
			return answer(rangesView.Read(ctx, s.coordinator, in.Ring, coordinator.When(in.When)))
		})
	handle(s, route{http.MethodGet, ringPath + "/snapshot", access.Reader, "snapshot", "Read a whole epoch as the watch stream encodes it"},
		func(ctx context.Context, in *ringWhen) (*reply[encoded[ring.Delta]], error) {
			return answer(snapshotView.Read(ctx, s.coordinator, in.Ring, coordinator.When(in.When)))
		})
}

var routeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *server) lookup(c *gin.Context) error {
	r, hash, err := s.lookedUp(c)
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

// lookedUp returns the epoch and the hash that a lookup asks for. A query of one
// key alone skips url.Values, which costs more than the lookup itself.
func (s *server) lookedUp(c *gin.Context) (*ring.Ring, uint64, error) {
	if escaped, ok := strings.CutPrefix(c.Request.URL.RawQuery, "key="); ok && !strings.ContainsAny(escaped, "&;") {
		if key, err := url.QueryUnescape(escaped); err == nil {
			r, err := s.coordinator.Ring(c.Request.Context(), c.Param("ring"))
			if err != nil {
				return nil, 0, err
			}
			return r, r.Hash(key), nil
		}
	}
	query, err := parseQuery(c, "key", "hash", "epoch", "at")
	if err != nil {
		return nil, 0, err
	}
	r, err := s.routable(c, query)
	if err != nil {
		return nil, 0, err
	}
	hash, err := hashOf(r, query)
	return r, hash, err
}

func (s *server) lookupMany(c *gin.Context) error {
	query, err := parseQuery(c, "epoch", "at")
	if err != nil {
		return err
	}
	body := bodyOf(c.Request)
	if body.longestList > wire.MaxKeys {
		return refusal.Invalid.Errorf("%d keys are over the limit of %d: split the request", body.longestList, wire.MaxKeys)
	}
	var in struct {
		Keys []string `json:"keys"`
	}
	err = unmarshal(body.data, &in)
	decoded(c.Request.Context())
	switch {
	case err != nil:
		return refusal.Invalid.Errorf(`the body must be {"keys": ["a", "b"]}: %w`, err)
	case in.Keys == nil || body.hasNull: // the decoder takes null for ""
		return refusal.Invalid.Errorf(`keys must be a list of strings: {"keys": ["a", "b"]}`)
	}
	r, err := s.routable(c, query)
	if err != nil {
		return err
	}
	if _, ok := r.OwnerOfHash(0); !ok {
		return noMembers(r)
	}
	const flushAt = 32 << 10
	out := strconv.AppendUint(append(make([]byte, 0, min(256*len(in.Keys), 2*flushAt)), `{"epoch":`...), r.Epoch(), 10)
	out = append(out, `,"routes":[`...)
	for i, key := range in.Keys {
		if i > 0 {
			out = append(out, ',')
		}
		if out = wire.AppendRoute(out, r, r.Route(key)); len(out) > flushAt {
			writeJSON(c, out)
			out = out[:0]
		}
	}
	writeJSON(c, append(out, "]}\n"...))
	return nil
}

var jsonType = []string{"application/json"}

func writeJSON(c *gin.Context, part []byte) {
	c.Writer.Header()["Content-Type"] = jsonType
	_, _ = c.Writer.Write(part) // a client that has gone is nobody's error
}

func noMembers(r *ring.Ring) error {
	return refusal.Conflict.Errorf("ring %s has no members in epoch %d: join a node first", r.Name(), r.Epoch())
}

// parseQuery refuses parameters that are unknown or repeated.
func parseQuery(c *gin.Context, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return nil, refusal.Invalid.Errorf("the query must be percent-encoded: %w", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, refusal.Invalid.Errorf("query parameter %.40q is unknown or repeated: this call takes each of %v once", name, slices.Clone(known))
		}
	}
	return query, nil
}

// routable returns the epoch that a query asks for.
func (s *server) routable(c *gin.Context, query url.Values) (*ring.Ring, error) {
	var when When
	if query.Has("epoch") {
		var err error
		if when.Epoch, err = strconv.ParseUint(query.Get("epoch"), 10, 64); err != nil || when.Epoch == 0 {
			return nil, refusal.Invalid.Errorf("epoch must be a whole number from 1, not %.40q", query.Get("epoch"))
		}
	}
	if query.Has("at") && when.At.UnmarshalText([]byte(query.Get("at"))) != nil {
		return nil, refusal.Invalid.Errorf("at must be a time such as 2030-01-31T14:05:00Z, with + written %%2B, not %.40q", query.Get("at"))
	}
	return s.coordinator.RingAt(c.Request.Context(), c.Param("ring"), coordinator.When(when))
}

func hashOf(r *ring.Ring, query url.Values) (uint64, error) {
	if query.Has("key") == query.Has("hash") {
		return 0, refusal.Invalid.Errorf("give either ?key= or ?hash=")
	}
	if query.Has("key") {
		return r.Hash(query.Get("key")), nil
	}
	var hash ring.Token
	if err := hash.UnmarshalText([]byte(query.Get("hash"))); err != nil {
		return 0, refusal.Invalid.Errorf("hash: %w", err)
	}
	return uint64(hash), nil
}
