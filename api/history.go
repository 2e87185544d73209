package api

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring/change"
)

func (s *server) historyRoutes() {
	handle(s, route{http.MethodGet, ringPath + "/epochs", access.Reader, "list-epochs", "Read a page of history, newest first"}, s.listEpochs)
	handle(s, route{http.MethodGet, ringPath + "/epochs/{n}", access.Reader, "get-epoch", "Read a ring as it was"}, s.getEpoch)
	handle(s, route{http.MethodGet, ringPath + "/diff", access.Reader, "diff", "Say what moved between two epochs"}, s.diff)
	handleRaw[struct {
		InRing
		Keyed
	}, reply[wire.Tenures]](s, route{http.MethodGet, ringPath + "/tenures", access.Reader, "tenures", "List all the owners that a key has had"}, s.tenures)
}

func (s *server) listEpochs(ctx context.Context, in *struct {
	InRing
	Before  uint64    `query:"before" minimum:"1" doc:"Only earlier epochs."`
	Limit   int       `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Node    string    `query:"node" doc:"Only epochs whose changes name this node, or in which it went up or down."`
	Since   time.Time `query:"since"`
	Until   time.Time `query:"until"`
	Settled bool      `query:"settled" doc:"One entry for a whole transition: its last."`
},
) (*reply[wire.Epochs], error) {
	page, more, err := s.coordinator.History(ctx, in.Ring, change.Filter{
		Before: in.Before, Limit: in.Limit, Node: in.Node, Since: in.Since, Until: in.Until, Settled: in.Settled,
	})
	epochs := wire.Epochs{Epochs: page}
	if more {
		epochs.Before = page[len(page)-1].Epoch
	}
	return answer(epochs, err)
}

func (s *server) getEpoch(ctx context.Context, in *struct {
	InRing
	Epoch uint64 `path:"n" minimum:"1"`
},
) (*reply[wire.Ring], error) {
	return answer(ringView.Read(ctx, s.coordinator, in.Ring, coordinator.When{Epoch: in.Epoch}))
}

func (s *server) diff(ctx context.Context, in *struct {
	InRing
	From uint64 `query:"from" required:"true" minimum:"1"`
	To   uint64 `query:"to" minimum:"1" doc:"The present epoch if omitted."`
},
) (*reply[wire.Diff], error) {
	return answer(coordinator.Compare(ctx, s.coordinator, in.Ring, in.From, in.To, wire.DiffOf))
}

// tenures is raw because huma cannot tell the empty key from none.
func (s *server) tenures(c *gin.Context) error {
	query, err := parseQuery(c, "key", "hash")
	if err != nil {
		return err
	}
	r, err := s.routable(c, query)
	if err != nil {
		return err
	}
	var out wire.Tenures
	if out.Hash, err = hashOf(r, query); err != nil {
		return err
	}
	if out.Tenures, err = s.coordinator.Tenures(c.Request.Context(), r, out.Hash); err == nil {
		c.JSON(http.StatusOK, out)
	}
	return err
}
