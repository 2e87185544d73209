package wire

import "time"

// Cluster is the coordinators and their store, as the one that answers sees them.
type Cluster struct {
	Kind    ClusterKind  `json:"kind" enum:"lone,embedded,external" doc:"One coordinator; members that replicate their embedded etcd; or coordinators on an external etcd."`
	State   ClusterState `json:"state" enum:"ok,degraded,unavailable"`
	Verdict string       `json:"verdict" doc:"The state in words, with what to do about it."`
	CanLose int          `json:"can_lose" doc:"How many more members may be lost before changes and renewals stop."`
	// Members are sorted by peer address, or else by URL.
	Members []ClusterMember `json:"members"`
}

// ClusterKind says where the coordinators keep their data.
type ClusterKind string

// The kinds of cluster.
const (
	ClusterLone     ClusterKind = "lone"
	ClusterEmbedded ClusterKind = "embedded"
	ClusterExternal ClusterKind = "external"
)

// ClusterState says whether an operator has anything to do.
type ClusterState string

// The states of a cluster.
const (
	ClusterOK ClusterState = "ok"
	// ClusterDegraded serves, but some member is down, is still joining or has a problem.
	ClusterDegraded ClusterState = "degraded"
	// ClusterUnavailable means that the coordinator that answers is in touch with no quorum.
	ClusterUnavailable ClusterState = "unavailable"
)

// ClusterMember is one coordinator.
type ClusterMember struct {
	Peer               string     `json:"peer,omitempty" doc:"The HOST:PORT at which the other members of an embedded cluster reach it."`
	Role               MemberRole `json:"role,omitempty" enum:"voter,learner" doc:"A learner is still catching up, and does not count toward the quorum."`
	URL                string     `json:"url,omitempty" doc:"Where it serves this API, if that is known."`
	Version            string     `json:"version,omitempty"`
	Up                 bool       `json:"up"`
	Leader             bool       `json:"leader" doc:"It drives the rings."`
	Self               bool       `json:"self" doc:"It gave this answer."`
	Problem            string     `json:"problem,omitempty" doc:"What is wrong with it, and what to do."`
	CertificateExpires time.Time  `json:"certificate_expires,omitzero" doc:"When its peer certificate, or that certificate's authority, expires."`
}

// MemberRole is a member's part in an embedded cluster.
type MemberRole string

// The roles of a member.
const (
	Voter   MemberRole = "voter"
	Learner MemberRole = "learner"
)
