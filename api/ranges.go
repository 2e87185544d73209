package api

import (
	"context"
	"net/http"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/ring"
)

func (s *server) rangeRoutes() {
	handle(s, route{
		id: "ranges", method: http.MethodGet, path: ringPath + "/ranges", role: access.Reader,
		summary: "List an epoch's ranges",
	}, s.ranges)
	handle(s, route{
		id: "snapshot", method: http.MethodGet, path: ringPath + "/snapshot", role: access.Reader,
		summary: "Read a whole epoch as the watch stream encodes it",
	}, s.snapshot)
}

type epochInput struct {
	InRing
	When
}

var rangesView = coordinator.View[wire.Ranges]{Name: "ranges", HoldsRanges: true, Of: wire.RangesOf}

func (s *server) ranges(ctx context.Context, in *epochInput) (*reply[wire.Ranges], error) {
	return answer(rangesView.Read(ctx, s.coordinator, in.Ring, coordinator.When(in.When)))
}

var snapshotView = coordinator.View[encoded[ring.Delta]]{
	Name:        "snapshot",
	HoldsRanges: true,
	Of:          func(r *ring.Ring) encoded[ring.Delta] { return encode(*r.Snapshot()) },
}

func (s *server) snapshot(ctx context.Context, in *epochInput) (*reply[encoded[ring.Delta]], error) {
	return answer(snapshotView.Read(ctx, s.coordinator, in.Ring, coordinator.When(in.When)))
}
