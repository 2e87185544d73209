package api

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

// parseQuery reads the query of a route that huma does not serve. It refuses
// parameters that are unknown or repeated.
func parseQuery(c *gin.Context, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return nil, refusal.Invalid.Errorf("the query must be percent-encoded: %w", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			// Passing a copy keeps known on the stack when there is no error.
			return nil, refusal.Invalid.Errorf("query parameter %.40q is unknown or repeated: this call takes each of %v once", name, slices.Clone(known))
		}
	}
	return query, nil
}

// ringInQuery returns the path's ring, in the epoch that ?epoch or ?at asks for.
func (s *server) ringInQuery(c *gin.Context, query url.Values) (*ring.Ring, error) {
	var when coordinator.When
	if query.Has("epoch") {
		epoch, err := strconv.ParseUint(query.Get("epoch"), 10, 64)
		if err != nil || epoch == 0 {
			return nil, refusal.Invalid.Errorf("epoch must be a whole number from 1, not %.40q", query.Get("epoch"))
		}
		when.Epoch = epoch
	}
	if query.Has("at") {
		if err := when.At.UnmarshalText([]byte(query.Get("at"))); err != nil {
			return nil, refusal.Invalid.Errorf("at must be a time such as 2030-01-31T14:05:00Z, with + written %%2B, not %.40q", query.Get("at"))
		}
	}
	return s.coordinator.RingAt(c.Request.Context(), c.Param("ring"), when)
}

// KeyOrHash documents the parameters that hashInQuery reads.
type KeyOrHash struct {
	Key       string `query:"key" doc:"Give one of key, hash and partition."`
	Hash      string `query:"hash" pattern:"^[0-9]+$"`
	Partition int    `query:"partition" minimum:"0" doc:"A partition's number, on a balanced ring."`
}

// hashInQuery returns ?hash, the ring's hash of ?key, or the first hash of ?partition.
func hashInQuery(r *ring.Ring, query url.Values) (uint64, error) {
	if len(query["key"])+len(query["hash"])+len(query["partition"]) != 1 {
		return 0, refusal.Invalid.Errorf("give one of ?key=, ?hash= and ?partition=")
	}
	if query.Has("key") {
		return r.Hash(query.Get("key")), nil
	}
	if query.Has("partition") {
		partition, err := strconv.Atoi(query.Get("partition"))
		if err != nil {
			return 0, refusal.Invalid.Errorf("partition must be a whole number from 0, not %.40q", query.Get("partition"))
		}
		span, err := r.SpanOfPartition(partition)
		return span.First, refusal.Invalid.Wrap(err)
	}
	var hash ring.Token
	if err := hash.UnmarshalText([]byte(query.Get("hash"))); err != nil {
		return 0, refusal.Invalid.Errorf("hash: %w", err)
	}
	return uint64(hash), nil
}
