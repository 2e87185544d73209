package ringstore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/api/wire"
)

// renewCertificateWithin is how long before its expiry a certificate counts as a problem.
const renewCertificateWithin = 30 * 24 * time.Hour

// Cluster describes the coordinators of this store, as they were about a second
// ago. It reads only memory, and so also answers without a quorum.
func (s *Store) Cluster() wire.Cluster {
	var view wire.Cluster
	switch {
	case s.cluster != nil:
		view = judgeMembers(s.cluster.describeMembers(), s.Err() != nil)
	case s.onlyWriter:
		view = s.judgeLone()
	default:
		view = s.judgeExternal()
	}
	if view.State == wire.ClusterOK && s.Full() != nil {
		view.State = wire.ClusterDegraded
		view.Verdict = "The store is full: " + s.Full().Error() + "."
	}
	return view
}

// CheckCluster is Cluster after asking each member of an embedded cluster, which
// takes a second if one hangs. So one that has just been stopped is not shown as up.
func (s *Store) CheckCluster() wire.Cluster {
	if s.cluster != nil {
		_, _, _ = s.cluster.polls.Do("", func() (any, error) { return s.cluster.poll(), nil })
	}
	return s.Cluster()
}

// Peer returns this member's peer address. It is empty unless the store is on an embedded cluster.
func (s *Store) Peer() string {
	if s.cluster == nil {
		return ""
	}
	return s.cluster.Peer
}

// LeaderChanges returns how many new leaders this member of a cluster has seen since it started.
func (s *Store) LeaderChanges() int64 {
	if s.cluster == nil {
		return 0
	}
	return s.cluster.leaderChanges.Load()
}

func (s *Store) registeredMembers() []wire.ClusterMember {
	members := []wire.ClusterMember{}
	for _, c := range s.Registry().Running {
		members = append(members, wire.ClusterMember{URL: c.URL, Version: c.Version, Up: true, Leader: c.Leader, Self: c.Self})
	}
	return members
}

func (s *Store) judgeLone() wire.Cluster {
	view := wire.Cluster{Kind: wire.ClusterLone, State: wire.ClusterOK, Members: s.registeredMembers()}
	view.Verdict = "This is the only coordinator. While it is away nothing changes, and exclusive rings stop."
	if s.Err() != nil {
		view.State = wire.ClusterUnavailable
		view.Verdict = "This coordinator's embedded etcd does not answer."
	}
	return view
}

func (s *Store) judgeExternal() wire.Cluster {
	view := wire.Cluster{Kind: wire.ClusterExternal, State: wire.ClusterOK, Members: s.registeredMembers()}
	if s.Err() != nil {
		view.State = wire.ClusterUnavailable
		view.Verdict = "This coordinator is out of touch with etcd. The others are shown as it last saw them."
		return view
	}
	view.CanLose = max(len(view.Members)-1, 0)
	view.Verdict = fmt.Sprintf("Of the coordinators on this external etcd, %d can be lost.", view.CanLose)
	if view.CanLose == 0 {
		view.Verdict = "This is the only coordinator on its external etcd. While it is away nothing changes, and exclusive rings stop."
	}
	if answering := len(s.etcd.Endpoints()); answering < len(s.members) {
		view.State = wire.ClusterDegraded
		view.Verdict += fmt.Sprintf(" Only %d of etcd's %d members answer.", answering, len(s.members))
	}
	return view
}

func (c *cluster) describeMembers() []wire.ClusterMember {
	members := []wire.ClusterMember{}
	for _, m := range *c.lastPoll.Load() {
		member := wire.ClusterMember{Peer: m.address, Role: wire.Voter, Self: m.address == c.Peer, Problem: m.problem()}
		// One that says so itself is of no use to the rest, even if it can be reached.
		member.Up = m.up() && (!m.OutOfTouch || c.store.Err() != nil)
		member.Leader = member.Up && m.ID == c.etcd().Leader()
		if m.IsLearner {
			member.Role = wire.Learner
		}
		if m.itself {
			member.CertificateExpires = m.CertificateExpires
		}
		for _, registered := range c.store.Registry().Running {
			if registered.Peer == m.address {
				member.URL = registered.URL
				member.Version = registered.Version
			}
		}
		members = append(members, member)
	}
	return members
}

// problem says what is wrong with a member and what to do, or is empty.
func (m polledMember) problem() string {
	joined := hasJoined(m.Member)
	expiresSoon := !m.CertificateExpires.IsZero() && time.Until(m.CertificateExpires) < renewCertificateWithin
	switch {
	case m.err != nil && !joined:
		return fmt.Sprintf("it has yet to join: start it with an empty data directory, --peer %s and --cluster (%v)", m.address, m.err)
	case m.err != nil:
		return fmt.Sprintf("it does not answer (%v)", m.err)
	case !m.hasData() && joined:
		return "it has lost its data: " + howToReplace(m.address)
	case !m.hasData():
		return "it has yet to join: if that lasts, its log says why"
	case !m.itself && m.MemberID != 0:
		return "the coordinator at its address has other data: stop that, and empty its data directory"
	case m.IsLearner || !m.up():
		return "it is catching up"
	case m.OutOfTouch:
		return "it is in touch with no quorum"
	case expiresSoon:
		return fmt.Sprintf("its certificate expires on %s: renew it with 'ringward cluster certs'", m.CertificateExpires.Format(time.DateOnly))
	}
	return cmp.Or(m.Full, m.CertificateError)
}

// voters counts the members that vote.
type voters struct{ all, up int }

// spare is how many more may be lost. It is negative without a quorum.
func (v voters) spare() int { return v.up - (v.all/2 + 1) }

func (v *voters) add(up bool) {
	v.all++
	if up {
		v.up++
	}
}

func countVoters(members []polledMember) (v voters) {
	for _, m := range members {
		if !m.IsLearner {
			v.add(m.up() && !m.OutOfTouch)
		}
	}
	return v
}

// judgeMembers gives the verdict on an embedded cluster. It is ok only if any one member may be stopped.
func judgeMembers(members []wire.ClusterMember, outOfTouch bool) wire.Cluster {
	var v voters
	var troubled []string
	for _, m := range members {
		if m.Role == wire.Voter {
			v.add(m.Up)
		}
		if m.Problem != "" {
			troubled = append(troubled, m.Peer)
		}
	}
	view := wire.Cluster{Kind: wire.ClusterEmbedded, State: wire.ClusterDegraded, Members: members, CanLose: max(v.spare(), 0)}
	count := fmt.Sprintf("Voting members up: %d of %d.", v.up, v.all)
	margin := fmt.Sprintf("The cluster can lose %d more.", view.CanLose)
	if view.CanLose == 0 {
		margin = "If one more is lost, the cluster stops."
	}
	hasLearner := slices.ContainsFunc(members, func(m wire.ClusterMember) bool { return m.Role == wire.Learner })
	switch {
	case outOfTouch || v.spare() < 0:
		view.State = wire.ClusterUnavailable
		view.CanLose = 0
		view.Verdict = count + " This member is in touch with no quorum, and accepts no change until a majority is back."
	case v.all < minFounders && !hasLearner:
		view.Verdict = fmt.Sprintf("%s %s It takes %d to outlive the loss of one: add members with 'ringward cluster add'.", count, margin, minFounders)
	case len(troubled) > 0:
		view.Verdict = fmt.Sprintf("%s %s Look at %s.", count, margin, strings.Join(troubled, ", "))
	default:
		view.State = wire.ClusterOK
		view.Verdict = count + " " + margin
	}
	return view
}
