package ringstore

import (
	"github.com/ringward/ringward/api/wire"
)

// Cluster describes the coordinators of this store. It reads only memory, and so
// also answers without a quorum.
func (s *Store) Cluster() wire.Cluster {
	self := wire.ClusterMember{Up: true, Self: true, Leader: s.onlyWriter || s.leading.Load()}
	view := wire.Cluster{Kind: wire.ClusterExternal, State: wire.ClusterOK, Members: []wire.ClusterMember{self}}
	view.Verdict = "The coordinators use an external etcd."
	if s.onlyWriter {
		view.Kind = wire.ClusterLone
		view.Verdict = "This is the only coordinator. While it is away nothing changes, and exclusive rings stop."
	}
	if err := s.Err(); err != nil {
		view.State = wire.ClusterUnavailable
		view.Verdict = "This coordinator is out of touch with etcd."
	}
	return view
}
