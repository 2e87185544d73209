package api

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition/availability"
)

func (s *server) historyRoutes() {
	handle(s, route{
		id: "list-epochs", method: http.MethodGet, path: ringPath + "/epochs", role: access.Reader,
		summary: "Read a page of history, newest first",
	}, s.listEpochs)
	handle(s, route{
		id: "get-epoch", method: http.MethodGet, path: ringPath + "/epochs/{n}", role: access.Reader,
		summary: "Read a ring as it was",
	}, s.getEpoch)
	handle(s, route{
		id: "diff", method: http.MethodGet, path: ringPath + "/diff", role: access.Reader,
		summary: "Say what moved between two epochs",
	}, s.diff)
	handleRaw[tenuresInput, reply[wire.Tenures]](s, route{
		id: "tenures", method: http.MethodGet, path: ringPath + "/tenures", role: access.Reader,
		summary: "List all the owners that a key has had",
	}, s.tenures)
}

type listEpochsInput struct {
	InRing
	Before  uint64    `query:"before" minimum:"1" doc:"Only earlier epochs."`
	Limit   int       `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Node    string    `query:"node" doc:"Only epochs whose changes name this node, or in which it went up or down."`
	Since   time.Time `query:"since"`
	Until   time.Time `query:"until"`
	Settled bool      `query:"settled" doc:"One entry for a whole transition: its last."`
}

func (s *server) listEpochs(ctx context.Context, in *listEpochsInput) (*reply[wire.Epochs], error) {
	page, more, err := s.coordinator.History(ctx, in.Ring, change.Filter{
		Before: in.Before, Limit: in.Limit, Node: in.Node, Since: in.Since, Until: in.Until, Settled: in.Settled,
	})
	epochs := wire.Epochs{Epochs: make([]change.Entry, len(page))} // the page is shared
	for i, entry := range page {
		epochs.Epochs[i] = entry.InWords()
	}
	if more {
		epochs.Before = page[len(page)-1].Epoch
	}
	return answer(epochs, err)
}

type getEpochInput struct {
	InRing
	Epoch uint64 `path:"n" minimum:"1"`
}

var epochView = coordinator.View[wire.Ring]{Name: "epoch", Of: describeEpoch}

// describeEpoch judges availability by the epoch alone, since nothing else is kept of the past.
func describeEpoch(r *ring.Ring) wire.Ring {
	described := wire.RingOf(r)
	described.Report = availability.GatherEpoch(r).Report()
	return described
}

func (s *server) getEpoch(ctx context.Context, in *getEpochInput) (*reply[wire.Ring], error) {
	return answer(epochView.Read(ctx, s.coordinator, in.Ring, coordinator.When{Epoch: in.Epoch}))
}

type diffInput struct {
	InRing
	From uint64 `query:"from" required:"true" minimum:"1"`
	To   uint64 `query:"to" minimum:"1" doc:"The present epoch if omitted."`
}

func (s *server) diff(ctx context.Context, in *diffInput) (*reply[wire.Diff], error) {
	return answer(coordinator.Compare(ctx, s.coordinator, in.Ring, in.From, in.To, wire.DiffOf))
}

type tenuresInput struct {
	InRing
	KeyOrHash
}

// tenures is raw because huma cannot tell the empty key from none.
func (s *server) tenures(c *gin.Context) error {
	query, err := parseQuery(c, "key", "hash", "partition")
	if err != nil {
		return err
	}
	r, err := s.ringInQuery(c, query)
	if err != nil {
		return err
	}
	hash, err := hashInQuery(r, query)
	if err != nil {
		return err
	}
	tenures, err := s.coordinator.Tenures(c.Request.Context(), r, hash)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, wire.Tenures{Hash: hash, Tenures: tenures})
	return nil
}
